#include "store/odbc/session.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <iterator>

namespace covey::store::odbc {
namespace {

constexpr SQLSMALLINT most_diagnostics = 100;
constexpr Duration longest_login = std::chrono::seconds(10);

std::uintptr_t whole_seconds(Duration duration) {
  return std::chrono::ceil<std::chrono::seconds>(duration).count();
}

SQLHANDLE with_version_3(const Handle& environment) {
  SQLSetEnvAttr(environment.get(), SQL_ATTR_ODBC_VERSION, as_attribute(SQL_OV_ODBC3), 0);
  return environment.get();
}

bool is_warning(const Diagnostic& diagnostic) {
  return diagnostic.state.starts_with("01");
}

}  // namespace

Handle::Handle(SQLSMALLINT kind, SQLHANDLE parent) : kind_(kind) {
  if (!SQL_SUCCEEDED(SQLAllocHandle(kind, parent, &handle_)))
    throw Unreachable("ODBC cannot allocate a handle");
}

std::vector<Diagnostic> Handle::diagnostics() const {
  std::vector<Diagnostic> records;
  for (SQLSMALLINT number = 1; number <= most_diagnostics; ++number) {
    std::array<SQLCHAR, 6> state{};
    std::array<SQLCHAR, 1024> message{};
    SQLINTEGER native = 0;
    SQLSMALLINT length = 0;
    if (!SQL_SUCCEEDED(SQLGetDiagRec(kind_, handle_, number, state.data(), &native, message.data(),
                                     message.size(), &length)))
      break;
    records.push_back({reinterpret_cast<const char*>(state.data()), native,
                       reinterpret_cast<const char*>(message.data())});
  }
  if (records.empty()) records.push_back({"HY000", 0, "the driver gives no reason"});
  std::ranges::stable_partition(records, std::not_fn(is_warning));
  return records;
}

Session::Session(const sql::ConnectOptions& options)
    : string_(options.url), connection_(SQL_HANDLE_DBC, with_version_3(environment_)) {
  SQLSetConnectAttr(connection_.get(), SQL_ATTR_LOGIN_TIMEOUT,
                    as_attribute(whole_seconds(std::min(options.timeout, longest_login))), 0);
  std::string text = string_.text();
  if (!SQL_SUCCEEDED(SQLDriverConnect(connection_.get(), nullptr,
                                      reinterpret_cast<SQLCHAR*>(text.data()), SQL_NTS, nullptr, 0,
                                      nullptr, SQL_DRIVER_NOPROMPT))) {
    const Diagnostic first = connection_.diagnostics().front();
    // The driver manager reports a library that it cannot load as a mere warning.
    if (!first.state.starts_with("IM") && !refuses_login(first) && !is_warning(first))
      throw Unreachable(describe(first));
    const std::string fault = string_.driver_fault();
    throw ConfigError(fault.empty() ? describe(first) : fault);
  }
  // Where a driver has this, it ends the wait for a server that does not even answer a cancel.
  SQLSetConnectAttr(connection_.get(), SQL_ATTR_CONNECTION_TIMEOUT,
                    as_attribute(whole_seconds(options.timeout + longest_login)), 0);
  product_ = info(SQL_DBMS_NAME);
  has_wide_text_ = !info(SQL_DRIVER_NAME).starts_with("psqlodbca");
}

Session::~Session() {
  // Some drivers commit when they disconnect.
  SQLEndTran(SQL_HANDLE_DBC, connection_.get(), SQL_ROLLBACK);
  SQLDisconnect(connection_.get());
}

std::string Session::info(SQLUSMALLINT which) const {
  std::array<char, 1024> text{};
  SQLSMALLINT length = 0;
  SQLGetInfo(connection_.get(), which, text.data(), text.size() - 1, &length);
  return text.data();
}

bool Session::dead() const {
  SQLULEN dead = SQL_CD_FALSE;
  SQLGetConnectAttr(connection_.get(), SQL_ATTR_CONNECTION_DEAD, &dead, 0, nullptr);
  return dead == SQL_CD_TRUE;
}

void Session::check(SQLRETURN result, const Handle& handle) const {
  if (SQL_SUCCEEDED(result) || result == SQL_NO_DATA) return;
  const std::vector<Diagnostic> records = handle.diagnostics();
  for (const Diagnostic& record : records) {
    const Cause cause = cause_of(record, product_);
    if (cause != Cause::other) throw_cause(cause, describe(record));
  }
  throw_cause(dead() ? Cause::outage : Cause::other, describe(records.front()));
}

std::string Session::describe(const Diagnostic& diagnostic) const {
  const std::string whole = string_.without_secrets(diagnostic.message);
  std::string line;
  utf8::replace_invalid(whole.begin(), std::ranges::find(whole, '\n'), std::back_inserter(line));
  line.erase(line.find_last_not_of("; \r") + 1);
  return fmt::format("{}: {} (SQLSTATE {})", location(), line, diagnostic.state);
}

}  // namespace covey::store::odbc
