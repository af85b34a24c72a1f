#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "store/postgres/connect.h"
#include "store/postgres/values.h"
#include "store/sql/connection.h"
#include "store/store.h"

namespace covey::store::sql {
namespace {

using PostgresResult = std::unique_ptr<PGresult, void (*)(PGresult*)>;

std::string first_line(const char* message) {
  const std::string_view text = message ? message : "";
  return std::string(text.substr(0, text.find('\n')));
}

std::int64_t whole_milliseconds(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

/// Returns the statement that begins each transaction; `OptimisticCommit::definition` repeats these
/// settings and those of `begin`, but for the idle timeout: its COMMIT is sent with it. Nothing is
/// set for the session, because a pooler may give the next transaction another server connection,
/// and this one to another client.
std::string local_settings(const ConnectOptions& options) {
  const std::int64_t timeout = whole_milliseconds(options.timeout);
  // The server ends the transaction of a frozen client, whose locks would hold up a takeover.
  std::string text = fmt::format(
      "SELECT set_config('statement_timeout', '{}', true),"
      " set_config('idle_in_transaction_session_timeout', '{}', true),"
      " set_config('client_min_messages', 'warning', true),"
      " CASE WHEN current_setting('synchronous_commit') <> 'remote_apply'"
      " THEN set_config('synchronous_commit', 'on', true) END",
      timeout, std::min<std::int64_t>(timeout, 4000));
  if (options.foreign) return text;
  // Queue tables go from empty to millions of rows faster than their statistics do. Each of Covey's
  // statements has an index to follow.
  for (const char* name :
       {"enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"}) {
    text += fmt::format(", set_config('{}', 'off', true)", name);
  }
  return text + ", set_config('max_parallel_workers_per_gather', '0', true)";
}

std::string placeholders(const PostgresParameters& parameters) {
  std::string text;
  for (int i = 1; i <= parameters.count(); ++i) text += fmt::format("{}${}", i > 1 ? ", " : "", i);
  return text;
}

bool in_classes(std::string_view state, std::initializer_list<std::string_view> classes) {
  return std::ranges::any_of(classes, [&](auto start) { return state.starts_with(start); });
}

/// Whether a privilege or an object is missing. Some errors of that class depend on the row: a
/// syntax error in a value, a breach of row-level security, and whatever a function raises itself.
bool is_unprovided(std::string_view state, const PGresult* failure) {
  const std::string source = first_line(PQresultErrorField(failure, PG_DIAG_SOURCE_FUNCTION));
  return in_classes(state, {"42", "3F"}) && state != "42601" && source != "ExecWithCheckOptions" &&
         source != "exec_stmt_raise";
}

/// Keeps no state on the server between transactions, so it works behind a pooler in any mode.
/// Uses libpq's asynchronous calls throughout, since the blocking ones have no timeout.
class PostgresConnection final : public Connection {
 public:
  explicit PostgresConnection(const ConnectOptions& options)
      : location_(redact(options.url)),
        timeout_(options.timeout),
        foreign_(options.foreign),
        settings_(local_settings(options)),
        session_(open_session(options)) {
    require(PQstatus(session()) == CONNECTION_OK && PQsetnonblocking(session(), 1) == 0);
    PQsetNoticeReceiver(session(), &PostgresConnection::on_notice, this);
  }

  Dialect dialect() const override { return Dialect::postgres; }

  bool reusable() override {
    if (!session_ || PQtransactionStatus(session()) != PQTRANS_IDLE) return false;
    // An idle session has something to read only if the server has closed it.
    pollfd socket{PQsocket(session()), POLLIN, 0};
    return ::poll(&socket, 1, 0) == 0;
  }

  void begin() override {
    // The idle timeout does not apply during a statement, so TCP must detect a vanished client.
    constexpr const char* own =
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL tcp_keepalives_idle = 2;"
        " SET LOCAL tcp_keepalives_interval = 1; SET LOCAL tcp_user_timeout = 5000; ";
    script((foreign_ ? "BEGIN; " : own) + settings_);
  }

  void script(const std::string& statements) override {
    require(PQsendQuery(session(), statements.c_str()) == 1);
    deliver(last_result(), {});
  }

  void query(const std::string& statement, std::span<const Value> values,
             const RowSink& sink) override {
    run_one(statement, PostgresParameters(values), sink);
  }

  std::int64_t changed_rows() const override { return changed_rows_; }

  void bulk(const std::string& statement, const Table& table, const RowSink& sink) override {
    if (table.cells.empty()) return;
    const PostgresParameters arrays({}, {&table, 1});
    std::string text = statement;
    text.replace(
        text.find("{rows}"), 6,
        fmt::format("unnest({}) AS r({})", placeholders(arrays), fmt::join(table.columns, ", ")));
    run_one(text, arrays, sink);
  }

  void repeat(const std::string& statement, std::span<const std::string_view> values) override {
    begin_pipeline();
    // The unnamed statement lasts as long as this pipeline, which a pooler keeps on one connection.
    const Oid untyped = 0;
    require(PQsendPrepare(session(), "", statement.c_str(), 1, &untyped) == 1);
    for (const auto value : values) {
      const std::string text(value);
      const char* data = text.c_str();
      require(PQsendQueryPrepared(session(), "", 1, &data, nullptr, nullptr, 0) == 1);
    }
    deliver(end_pipeline(), {});
  }

  void check(const std::string& statement) override {
    begin_pipeline();
    require(PQsendPrepare(session(), "", statement.c_str(), 0, nullptr) == 1);
    deliver(end_pipeline(), {});
  }

  std::int64_t call(const std::string& function, std::span<const Value> values,
                    std::span<const Table> tables) override {
    const PostgresParameters arguments(values, tables);
    require(PQenterPipelineMode(session()) == 1);
    send("BEGIN ISOLATION LEVEL READ COMMITTED");
    send(fmt::format("SET LOCAL statement_timeout = {}", whole_milliseconds(timeout_)));
    send(fmt::format("SELECT {}({})", function, placeholders(arguments)), arguments);
    send("COMMIT");
    const PostgresResult result = end_pipeline(Keep::rows);
    if (PQtransactionStatus(session()) == PQTRANS_INERROR) script("ROLLBACK");
    std::int64_t answer = 0;
    deliver(result, [&](const Row& row) { answer = row.integer(0); });
    return answer;
  }

 private:
  enum class Keep { last, rows };

  PGconn* session() const { return session_.get(); }

  /// If a commit's wait for its standby is cancelled, the server only warns, and reports success.
  static void on_notice(void* self, const PGresult* notice) {
    if (first_line(PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION)) == "SyncRepWaitForLSN")
      static_cast<PostgresConnection*>(self)->unconfirmed_ = true;
  }

  void send(const std::string& text, const PostgresParameters& parameters = PostgresParameters()) {
    require(PQsendQueryParams(session(), text.c_str(), parameters.count(), parameters.types.data(),
                              parameters.data.data(), parameters.lengths.data(),
                              parameters.formats.data(), foreign_ ? 0 : 1) == 1);
  }

  void run_one(const std::string& text, const PostgresParameters& parameters, const RowSink& sink) {
    begin_pipeline();
    send(text, parameters);
    deliver(end_pipeline(), sink);
  }

  /// Outside a transaction, a pipeline is one of its own, and so begins with the settings.
  void begin_pipeline() {
    const bool alone = PQtransactionStatus(session()) == PQTRANS_IDLE;
    require(PQenterPipelineMode(session()) == 1);
    if (alone) send(settings_);
  }

  /// Returns the pipeline's failure, or else its last result, or its last with rows.
  PostgresResult end_pipeline(Keep keep = Keep::last) {
    require(PQpipelineSync(session()) == 1);
    PostgresResult kept(nullptr, PQclear);
    for (;;) {
      PostgresResult result = next_result();
      if (!result) continue;
      const ExecStatusType status = PQresultStatus(result.get());
      if (status == PGRES_PIPELINE_SYNC) break;
      if (keep == Keep::rows && status == PGRES_COMMAND_OK) continue;
      if (!kept || PQresultStatus(kept.get()) != PGRES_FATAL_ERROR) kept = std::move(result);
    }
    require(PQexitPipelineMode(session()) == 1);
    return kept;
  }

  [[noreturn]] void disconnect(const std::string& cause) {
    session_.reset();
    throw Unreachable(fmt::format("{}: {}", location_, cause));
  }

  void require(bool succeeded) {
    if (!succeeded) disconnect(first_line(PQerrorMessage(session())));
  }

  [[noreturn]] void raise(const PGresult* failure) {
    const auto state = first_line(PQresultErrorField(failure, PG_DIAG_SQLSTATE));
    if (state.empty()) disconnect(first_line(PQresultErrorMessage(failure)));
    const auto cause = first_line(PQresultErrorField(failure, PG_DIAG_MESSAGE_PRIMARY));
    if (state.starts_with("40")) throw Contended(fmt::format("{}: {}", location_, cause));
    if (state == "25006") throw ReadOnly(fmt::format("{}: {}", location_, cause));
    if (in_classes(state, {"53100", "58"}) || (foreign_ && state == "55P03"))
      throw Unwritable(fmt::format("{}: {}", location_, cause));
    // These errors are temporary too: a failed connection, a lack of resources, a shutdown or
    // timeout, an unavailable lock, and an idle timeout.
    if (in_classes(state, {"08", "53", "57", "55P03", "25P03"})) disconnect(cause);
    if (foreign_ && is_unprovided(state, failure)) throw Unprovided(cause);
    // These are caused by the data: a bad value, a constraint, and a trigger's exception.
    throw Refused(cause, state == "23505", in_classes(state, {"22", "23", "44", "P0"}));
  }

  /// Null after a statement's last result.
  PostgresResult next_result() {
    for (;;) {
      const int unsent = PQflush(session());
      require(unsent >= 0 && PQstatus(session()) == CONNECTION_OK);
      if (PQisBusy(session()) == 0) return without_copy({PQgetResult(session()), PQclear});
      pollfd socket{PQsocket(session()), static_cast<short>(POLLIN | (unsent ? POLLOUT : 0)), 0};
      // A little longer than the server's own timeout, whose message says more.
      if (::poll(&socket, 1, static_cast<int>(whole_milliseconds(timeout_ + timeout_ / 8))) == 0) {
        disconnect(fmt::format("no answer within {} ms", whole_milliseconds(timeout_)));
      }
      require(PQconsumeInput(session()) == 1);
    }
  }

  PostgresResult without_copy(PostgresResult result) {
    const ExecStatusType status = PQresultStatus(result.get());
    if (status != PGRES_COPY_IN && status != PGRES_COPY_OUT) return result;
    session_.reset();
    throw Refused("COPY cannot be used here", false);
  }

  PostgresResult last_result() {
    PostgresResult last(nullptr, PQclear);
    while (PostgresResult result = next_result()) last = std::move(result);
    return last;
  }

  void deliver(const PostgresResult& result, const RowSink& sink) {
    if (unconfirmed_) disconnect("the synchronous standby has not confirmed a commit");
    if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) raise(result.get());
    changed_rows_ = result ? std::strtoll(PQcmdTuples(result.get()), nullptr, 10) : 0;
    for (int row = 0; sink && row < PQntuples(result.get()); ++row)
      sink(PostgresRow(result.get(), row));
  }

  std::string location_;
  Duration timeout_;
  bool foreign_;
  std::string settings_;
  bool unconfirmed_ = false;
  std::int64_t changed_rows_ = 0;
  PostgresSession session_;
};

}  // namespace

std::unique_ptr<Connection> connect_postgres(const ConnectOptions& options) {
  return std::make_unique<PostgresConnection>(options);
}

}  // namespace covey::store::sql
