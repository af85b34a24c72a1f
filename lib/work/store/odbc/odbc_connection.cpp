#include "store/odbc/odbc_connection.h"

#include <fmt/core.h>

#include <map>
#include <stdexcept>

#include "store/odbc/canceller.h"
#include "store/odbc/prepared.h"

namespace covey::store::odbc {
namespace {

/// A firewall may drop an idle connection without a sign, and a driver then waits for long.
constexpr Duration longest_odbc_idle = std::chrono::seconds(60);

class DriverConnection final : public Connection {
 public:
  explicit DriverConnection(const sql::ConnectOptions& options)
      : session_(options),
        identity_(session_.product() + "/" + session_.info(SQL_DATABASE_NAME)),
        canceller_(options.timeout) {}

  sql::Dialect dialect() const override { return sql::Dialect::odbc; }
  std::string identity() const override { return identity_; }
  // Oracle takes an empty text for NULL, which no key is greater than.
  bool key_may_be_empty() const override {
    return gave_text_first_ && !session_.product().starts_with("Oracle");
  }

  bool reusable() override {
    return !in_transaction_ && !canceller_.has_cancelled() &&
           Clock::now() < used_ + longest_odbc_idle;
  }

  void begin() override {
    set_autocommit(false);
    in_transaction_ = true;
  }

  void script(const std::string& statements) override {
    if (statements != "COMMIT" && statements != "ROLLBACK")
      throw std::logic_error("Covey runs no SQL of its own through ODBC");
    prepared_.clear();
    const SQLSMALLINT end = statements == "COMMIT" ? SQL_COMMIT : SQL_ROLLBACK;
    session_.check(SQLEndTran(SQL_HANDLE_DBC, session_.handle().get(), end), session_.handle());
    in_transaction_ = false;
  }

  void query(const std::string& statement, std::span<const sql::Value> values,
             const sql::RowSink& sink) override {
    // A statement is kept only for its transaction, after which its tables may change.
    std::optional<Prepared> once;
    Prepared& prepared = in_transaction_
                             ? prepared_.try_emplace(statement, session_, statement).first->second
                             : once.emplace(session_, statement);
    watched(prepared, [&] { prepared.run(values, sink); });
    gave_text_first_ = prepared.gave_text_first();
    changed_rows_ = prepared.changed_rows();
  }

  std::int64_t changed_rows() const override { return changed_rows_; }

  void repeat(const std::string& statement, std::span<const std::string_view> values) override {
    Prepared prepared(session_, statement);
    watched(prepared, [&] { prepared.repeat(values); });
  }

  void check(const std::string& statement) override {
    Prepared prepared(session_, statement);
    watched(prepared, [&] { prepared.describe(); });
  }

  void bulk(const std::string&, const sql::Table&, const sql::RowSink&) override {
    throw std::logic_error("Covey runs no SQL of its own through ODBC");
  }

 private:
  void set_autocommit(bool on) {
    if (on == autocommit_) return;
    session_.check(SQLSetConnectAttr(session_.handle().get(), SQL_ATTR_AUTOCOMMIT,
                                     as_attribute(on ? SQL_AUTOCOMMIT_ON : SQL_AUTOCOMMIT_OFF), 0),
                   session_.handle());
    autocommit_ = on;
  }

  void watched(const Prepared& prepared, const std::function<void()>& work) {
    if (!in_transaction_) set_autocommit(true);
    try {
      const Canceller::Watch watch(canceller_, prepared.handle());
      work();
    } catch (const Error&) {
      if (!canceller_.has_cancelled()) throw;
    }
    // A cancel may also end a result early, or a function such as MariaDB's SLEEP, with no error.
    if (canceller_.has_cancelled())
      throw Unreachable(fmt::format("{}: the statement timed out", session_.location()));
    used_ = Clock::now();
  }

  const Session session_;
  const std::string identity_;
  std::map<std::string, Prepared> prepared_;
  Canceller canceller_;
  bool autocommit_ = true;
  bool in_transaction_ = false;
  bool gave_text_first_ = true;
  std::int64_t changed_rows_ = 0;
  TimePoint used_ = Clock::now();
};

}  // namespace

std::unique_ptr<sql::Connection> connect(const sql::ConnectOptions& options) {
  return std::make_unique<DriverConnection>(options);
}

}  // namespace covey::store::odbc
