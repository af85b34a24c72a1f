#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "covey/clock.h"
#include "store/error.h"

// This is the small SQL interface that Covey needs. It is the same for SQLite and PostgreSQL.
namespace covey::store::sql {

/// `odbc` is only for agents' databases; see `store/odbc/odbc_connection.h`.
enum class Dialect { sqlite, postgres, odbc };

/// The database refused a statement, and would again.
class Refused : public Error {
 public:
  Refused(const std::string& what, bool duplicate, bool by_values = false)
      : Error(what), duplicate_key(duplicate), caused_by_values(by_values) {}
  bool duplicate_key;
  bool caused_by_values;  ///< The same statement may succeed for other rows.
};

/// The statement, or a trigger or function that it runs, lacks a privilege or names something that
/// is missing.
class Unprovided : public Refused {
 public:
  explicit Unprovided(const std::string& what) : Refused(what, false) {}
};

/// The database is read-only, full or locked, or cannot use its files, whatever the statement.
class Unwritable : public Unreachable {
 public:
  using Unreachable::Unreachable;
};

/// On PostgreSQL, a statement tried to write in a read-only transaction.
class ReadOnly : public Unwritable {
 public:
  using Unwritable::Unwritable;
};

/// The transaction lost a race for locks and was rolled back.
class Contended : public Unreachable {
 public:
  using Unreachable::Unreachable;
};

struct Blob {
  std::string_view bytes;
};
/// Text that the database reads as whatever type its place in the statement calls for.
struct Untyped {
  std::string_view text;
};
using Integers = std::span<const std::int64_t>;
/// Borrows its bytes.
using Value = std::variant<std::int64_t, std::string_view, Blob, Untyped, Integers>;

/// One row of a result, valid during the callback that receives it. NULL reads as 0 or empty.
class Row {
 public:
  virtual ~Row() = default;
  virtual int columns() const = 0;
  virtual bool null(int column) const = 0;
  virtual std::string_view name(int column) const = 0;
  virtual std::int64_t integer(int column) const = 0;
  virtual std::string_view bytes(int column) const = 0;
  std::string string(int column) const { return std::string(bytes(column)); }
};
using RowSink = std::function<void(const Row&)>;

/// The input of a statement that runs over many rows at once. A column holds one type throughout.
struct Table {
  /// `names` is separated by commas.
  explicit Table(std::string_view names);
  void add(std::initializer_list<Value> row) { cells.insert(cells.end(), row); }
  std::size_t rows() const { return cells.size() / columns.size(); }

  std::vector<std::string> columns;
  std::vector<Value> cells;
};

/// One session, for one thread at a time. Statements name their parameters `$1`, `$2` and so on.
/// Calls throw `Unreachable` or `Refused`.
class Connection {
 public:
  virtual ~Connection() = default;
  virtual Dialect dialect() const = 0;
  /// Whether it is still connected, and outside a transaction.
  virtual bool reusable() = 0;
  /// Starts a transaction that will write.
  virtual void begin() = 0;
  /// Runs statements that have no parameters or results.
  virtual void script(const std::string& statements) = 0;
  virtual void query(const std::string& statement, std::span<const Value> values,
                     const RowSink& sink) = 0;
  /// How many rows the last `query` has inserted, updated or deleted, if it was such a statement.
  virtual std::int64_t changed_rows() const = 0;
  /// Runs a statement over all rows of `table`. In the statement, `{rows}` stands for the table,
  /// under the name `r`. Does nothing if the table is empty.
  virtual void bulk(const std::string& statement, const Table& table, const RowSink& sink) = 0;
  /// Runs a statement once for each `Untyped` value of `$1`, without waiting in between.
  virtual void repeat(const std::string& statement, std::span<const std::string_view> values) = 0;
  /// Throws `Refused` unless the statement can be compiled against the present tables.
  virtual void check(const std::string& statement) = 0;
  /// Calls a function of the database as a whole transaction, in one round trip, and returns its
  /// result. Its arguments are `values`, and then an array for each column of `tables`. Only the
  /// isolation level and the timeout are set for it. Only PostgreSQL has such functions.
  virtual std::int64_t call(const std::string& function, std::span<const Value> values,
                            std::span<const Table> tables);

  void run(const std::string& statement, std::initializer_list<Value> values = {},
           const RowSink& sink = {}) {
    query(statement, values, sink);
  }
  /// The first column of the last row, if there is one.
  std::optional<std::int64_t> integer(const std::string& statement,
                                      std::initializer_list<Value> values = {});
  /// What follows a column's name to test it against an `Integers` parameter such as `$1`.
  std::string among(std::string_view parameter) const;
  /// Returns `clause` on PostgreSQL, and nothing on SQLite, which has one writer at a time and so
  /// needs no row locks.
  std::string locking(std::string_view clause) const;
};

struct ConnectOptions {
  std::string url;
  Duration timeout = std::chrono::seconds(10);
  bool create = true;
  /// For a user's own SQL: the database's settings are left alone, no file is made beside it, and
  /// every column of a result is text.
  bool foreign = false;
  /// On SQLite `timeout` then limits each statement, as it always does on PostgreSQL, and not only
  /// the wait for a lock.
  bool interrupt = false;
  /// On PostgreSQL, a `Database` has at most this many connections, and further calls wait.
  std::size_t max_connections = SIZE_MAX;
};

/// Tells a file from its copies and replacements, by whatever path it is reached. Returns an empty
/// text if the file is missing.
std::string file_identity(const std::string& path);

std::unique_ptr<Connection> connect_sqlite(const ConnectOptions& options);
std::unique_ptr<Connection> connect_postgres(const ConnectOptions& options);

}  // namespace covey::store::sql
