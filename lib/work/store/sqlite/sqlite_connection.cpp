#include <fcntl.h>
#include <fmt/format.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "store/sql/connection.h"
#include "store/sql/url.h"
#include "store/sqlite/checkpointer.h"

namespace covey::store::sql {
namespace {

using namespace std::chrono_literals;

constexpr int instructions_between_looks = 1000;
/// The log's length at which a checkpoint runs. The first is SQLite's own default.
constexpr int default_log_frames = 1000;
constexpr int store_log_frames = 4000;
constexpr const char* unknown_parameter = "the statement has an unknown parameter";

void pause_between_tries(Duration waited) {
  std::this_thread::sleep_for(waited < 20ms ? 200us : 1ms);
}

/// A file lock that makes SQLite's writers take turns. SQLite gives its write lock to whoever asks
/// first, which is usually the writer that has just released it. A waiting writer holds this lock,
/// so the previous writer has to queue behind it.
class Turnstile {
 public:
  explicit Turnstile(const std::string& path)
      : descriptor_(::open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600)) {}
  ~Turnstile() { ::close(descriptor_); }
  Turnstile(const Turnstile&) = delete;
  Turnstile& operator=(const Turnstile&) = delete;

  /// Takes the lock, or gives up after a while: it is only for fairness, and its holder
  /// may be frozen.
  void enter() const {
    const auto start = Clock::now();
    while (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      const auto waited = Clock::now() - start;
      if (waited > 100ms) return;
      pause_between_tries(waited);
    }
  }
  void leave() const { ::flock(descriptor_, LOCK_UN); }

 private:
  int descriptor_;
};

/// Remembers the write-ahead logs of users' files that were replaced while this process had them
/// open. SQLite leaves such a log in place, and would apply it to the new file and corrupt that.
class OrphanedLogs {
 public:
  /// This is never destroyed, since a connection may belong to an object with static lifetime.
  static OrphanedLogs& all() {
    static auto& logs = *new OrphanedLogs;
    return logs;
  }

  void add(const std::string& log, const std::string& file) {
    const std::lock_guard lock(mutex_);
    if (!log.empty()) files_[log] = file;
  }
  /// Throws if one of them lies beside another file than its own.
  void check(const std::string& path) {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find(file_identity(path + "-wal"));
    if (found == files_.end() || found->second == file_identity(path)) return;
    throw Unwritable(
        fmt::format("{0} has been replaced, but the old file's log is still there; move {0}-wal "
                    "and {0}-shm away",
                    path));
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> files_;  ///< The identity of each log and of its file.
};

class SqliteRow final : public Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int columns() const override { return sqlite3_column_count(statement_); }
  bool null(int column) const override {
    return sqlite3_column_type(statement_, column) == SQLITE_NULL;
  }
  std::string_view name(int column) const override {
    return sqlite3_column_name(statement_, column);
  }
  std::int64_t integer(int column) const override {
    return sqlite3_column_int64(statement_, column);
  }
  std::string_view bytes(int column) const override {
    const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

struct SqliteBinder {
  sqlite3_stmt* statement;
  int index;

  /// SQLite reads a null pointer as NULL.
  static const char* start(std::string_view text) { return text.empty() ? "" : text.data(); }

  int operator()(std::int64_t number) const { return sqlite3_bind_int64(statement, index, number); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, start(text), text.size(), nullptr, SQLITE_UTF8);
  }
  int operator()(Blob blob) const {
    return sqlite3_bind_blob64(statement, index, start(blob.bytes), blob.bytes.size(), nullptr);
  }
  /// Binds text that spells an integer as an integer. SQLite would convert it for a column, but not
  /// in an expression.
  int operator()(Untyped value) const {
    std::int64_t number = 0;
    std::from_chars(value.text.data(), value.text.data() + value.text.size(), number);
    const fmt::format_int digits(number);
    const bool integer = value.text == std::string_view(digits.data(), digits.size());
    return integer ? (*this)(number) : (*this)(value.text);
  }
  int operator()(Integers list) const {
    const auto json = fmt::format("[{}]", fmt::join(list, ","));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLite's own constant
    return sqlite3_bind_text(statement, index, json.c_str(), -1, SQLITE_TRANSIENT);
  }
};

class SqliteConnection final : public Connection {
 public:
  explicit SqliteConnection(const ConnectOptions& options)
      : path_(sqlite_path(options.url)),
        timeout_(options.timeout),
        runs_users_sql_(options.interrupt),
        foreign_(options.foreign) {
    if (foreign_) OrphanedLogs::all().check(path_);
    sqlite3* opened = nullptr;
    const int flags =
        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (options.create ? SQLITE_OPEN_CREATE : 0);
    const int code = sqlite3_open_v2(path_.c_str(), &opened, flags, nullptr);
    database_.reset(opened);
    if (code != SQLITE_OK) {
      throw ConfigError(fmt::format("cannot open {}: {}", path_,
                                    std::generic_category().message(sqlite3_system_errno(opened))));
    }
    sqlite3_busy_handler(opened, &SqliteConnection::on_busy, this);
    if (options.interrupt) {
      sqlite3_progress_handler(opened, instructions_between_looks, &SqliteConnection::overdue,
                               this);
    }
    checkpointer_.emplace(opened, options.foreign ? default_log_frames : store_log_frames);
    if (options.foreign) return;
    use_write_ahead_log();
    script(
        "PRAGMA synchronous=FULL; PRAGMA secure_delete=OFF; PRAGMA temp_store=MEMORY;"
        "PRAGMA journal_size_limit=67108864;");
    turnstile_.emplace(path_ + "-turn");
  }

  Dialect dialect() const override { return Dialect::sqlite; }
  bool reusable() override {
    return !(foreign_ && has_moved()) && sqlite3_get_autocommit(database_.get()) != 0;
  }

  void begin() override {
    if (turnstile_) turnstile_->enter();
    const int code = execute("BEGIN IMMEDIATE");
    if (turnstile_) turnstile_->leave();
    require(code);
  }

  void script(const std::string& statements) override { require(execute(statements.c_str())); }

  void query(const std::string& statement, std::span<const Value> values,
             const RowSink& sink) override {
    // A user's statements may all differ.
    if (prepared_.size() > most_prepared) prepared_.clear();
    const std::int64_t before = sqlite3_total_changes64(database_.get());
    step(prepare(statement), values, sink);
    const bool changed = sqlite3_total_changes64(database_.get()) != before;
    changed_rows_ = changed ? sqlite3_changes64(database_.get()) : 0;
  }

  std::int64_t changed_rows() const override { return changed_rows_; }

  void bulk(const std::string& statement, const Table& table, const RowSink& sink) override {
    if (table.cells.empty()) return;
    const std::size_t width = table.columns.size();
    std::string row;
    for (std::size_t i = 0; i < width; ++i) {
      row += fmt::format("{}${} AS {}", i == 0 ? "(SELECT " : ", ", i + 1, table.columns[i]);
    }
    std::string text = statement;
    const Prepared& prepared = prepare(text.replace(text.find("{rows}"), 6, row + ") AS r"));
    for (std::size_t at = 0; at < table.cells.size(); at += width) {
      step(prepared, std::span(table.cells).subspan(at, width), sink);
    }
  }

  void repeat(const std::string& statement, std::span<const std::string_view> values) override {
    const Prepared& prepared = prepare(statement);
    for (const auto text : values) {
      const Value value = Untyped{text};
      step(prepared, {&value, 1}, {});
    }
  }

  void check(const std::string& statement) override {
    script("SELECT 1 FROM sqlite_master LIMIT 1");  // SQLite notices a changed schema as it reads.
    prepared_.erase(statement);
    prepare(statement);
  }

 private:
  static constexpr std::size_t most_prepared = 1000;
  using Handle = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;
  struct Prepared {
    Handle handle;
    std::vector<std::size_t> sources;  ///< For each of SQLite's parameters, the index of its value.
  };

  /// Whether the path now leads to another file, or to none.
  bool has_moved() {
    int moved = 0;
    sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved == 0) {
      if (log_.empty()) log_ = file_identity(path_ + "-wal");
      if (file_.empty()) file_ = file_identity(path_);
    } else {
      OrphanedLogs::all().add(log_, file_);
    }
    return moved != 0;
  }

  static int on_busy(void* self, int tries) {
    auto& connection = *static_cast<SqliteConnection*>(self);
    if (tries == 0) connection.busy_since_ = Clock::now();
    const auto waited = Clock::now() - connection.busy_since_;
    if (waited > connection.timeout_) return 0;
    pause_between_tries(waited);
    return 1;
  }

  /// SQLite calls this periodically during a statement. The timeout starts at the first call, so
  /// quick statements never read the clock.
  static int overdue(void* self) {
    auto& connection = *static_cast<SqliteConnection*>(self);
    if (!connection.deadline_) connection.deadline_ = Clock::now() + connection.timeout_;
    return Clock::now() > *connection.deadline_ ? 1 : 0;
  }

  /// While several processes create the file, this fails without asking the busy handler.
  void use_write_ahead_log() {
    const auto start = Clock::now();
    int code = SQLITE_OK;
    while ((code = execute("PRAGMA journal_mode=WAL")) == SQLITE_BUSY &&
           Clock::now() - start < timeout_) {
      pause_between_tries(Clock::now() - start);
    }
    require(code);
  }

  int execute(const char* statements) {
    deadline_.reset();
    return sqlite3_exec(database_.get(), statements, nullptr, nullptr, nullptr);
  }

  void require(int code) const {
    if (code == SQLITE_OK || code == SQLITE_DONE) return;
    const char* cause = sqlite3_errmsg(database_.get());
    // A store in such a state stops its node, but an agent waits until its file has been mended.
    if (runs_users_sql_ &&
        (code == SQLITE_READONLY || code == SQLITE_CORRUPT || code == SQLITE_PERM))
      throw Unwritable(fmt::format("{}: {}", path_, cause));
    switch (code) {
      case SQLITE_BUSY:
      case SQLITE_IOERR:
      case SQLITE_FULL:
      case SQLITE_CANTOPEN:
        throw Unwritable(fmt::format("{}: {}", path_, cause));
      case SQLITE_LOCKED:
      case SQLITE_PROTOCOL:
      case SQLITE_NOMEM:
        throw Unreachable(fmt::format("{}: {}", path_, cause));
      case SQLITE_INTERRUPT:
        throw Unreachable(
            fmt::format("{}: the statement was interrupted after {} ms", path_, timeout_ / 1ms));
      case SQLITE_NOTADB:
      case SQLITE_READONLY:
        throw ConfigError(fmt::format("{}: {}", path_, cause));
      default:
        throw Refused(cause, false, code == SQLITE_CONSTRAINT || code == SQLITE_TOOBIG);
    }
  }

  const Prepared& prepare(const std::string& text) {
    if (const auto found = prepared_.find(text); found != prepared_.end()) return found->second;
    deadline_.reset();
    sqlite3_stmt* statement = nullptr;
    require(sqlite3_prepare_v3(database_.get(), text.c_str(), -1, SQLITE_PREPARE_PERSISTENT,
                               &statement, nullptr));
    Prepared prepared{{statement, sqlite3_finalize}, {}};
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); ++i) {
      const char* name = sqlite3_bind_parameter_name(statement, i);
      prepared.sources.push_back(name ? std::strtoul(name + 1, nullptr, 10) - 1 : SIZE_MAX);
      if (prepared.sources.back() == SIZE_MAX) throw Refused(unknown_parameter, false);
    }
    return prepared_.emplace(text, std::move(prepared)).first->second;
  }

  void step(const Prepared& prepared, std::span<const Value> values, const RowSink& sink) {
    const Handle running(prepared.handle.get(), sqlite3_reset);
    deadline_.reset();
    int index = 0;
    for (const std::size_t source : prepared.sources) {
      if (source >= values.size()) throw Refused(unknown_parameter, false);
      require(std::visit(SqliteBinder{running.get(), ++index}, values[source]));
    }
    int code = SQLITE_OK;
    while ((code = sqlite3_step(running.get())) == SQLITE_ROW) {
      if (sink) sink(SqliteRow(running.get()));
    }
    require(code);
  }

  std::int64_t changed_rows_ = 0;
  std::string path_;
  Duration timeout_;
  bool runs_users_sql_;
  bool foreign_;
  // These are the identities of a foreign file and of its write-ahead log.
  std::string file_;
  std::string log_;
  TimePoint busy_since_;
  std::optional<TimePoint> deadline_;
  std::optional<Checkpointer> checkpointer_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close_v2};
  std::unordered_map<std::string, Prepared> prepared_;
  std::optional<Turnstile> turnstile_;
};

}  // namespace

std::string file_identity(const std::string& path) {
  struct statx file{};
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &file) != 0) return {};
  // The device's number may change at a restart, so the time of birth tells file systems apart.
  if ((file.stx_mask & STATX_BTIME) == 0) file.stx_btime = {};
  return fmt::format("{}/{}.{}", file.stx_ino, file.stx_btime.tv_sec, file.stx_btime.tv_nsec);
}

std::unique_ptr<Connection> connect_sqlite(const ConnectOptions& options) {
  return std::make_unique<SqliteConnection>(options);
}

}  // namespace covey::store::sql
