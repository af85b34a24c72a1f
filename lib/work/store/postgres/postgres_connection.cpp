#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <unordered_map>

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

/// Uses libpq's asynchronous calls throughout, since the blocking ones have no timeout.
class PostgresConnection final : public Connection {
 public:
  explicit PostgresConnection(const ConnectOptions& options)
      : location_(redact(options.url)), timeout_(options.timeout), foreign_(options.foreign) {
    const auto seconds = std::to_string(whole_milliseconds(timeout_) / 1000 + 1);
    // Options in the URL override the ones listed before `dbname`.
    const std::array<const char*, 6> keys{"connect_timeout", "fallback_application_name",
                                          "keepalives_idle", "dbname",
                                          "client_encoding", nullptr};
    const std::array<const char*, 6> values{seconds.c_str(),     "covey", "30",
                                            options.url.c_str(), "UTF8",  nullptr};
    session_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
    require(PQstatus(session()) == CONNECTION_OK && PQsetnonblocking(session(), 1) == 0);
    PQsetNoticeProcessor(session(), [](void*, const char*) {}, nullptr);
    configure();
  }

  Dialect dialect() const override { return Dialect::postgres; }

  bool reusable() override {
    if (!session_ || PQtransactionStatus(session()) != PQTRANS_IDLE) return false;
    // An idle session has something to read only if the server has closed it.
    pollfd socket{PQsocket(session()), POLLIN, 0};
    return ::poll(&socket, 1, 0) == 0;
  }

  void begin() override { script(foreign_ ? "BEGIN" : "BEGIN ISOLATION LEVEL READ COMMITTED"); }

  void script(const std::string& statements) override {
    require(PQsendQuery(session(), statements.c_str()) == 1);
    finish({});
  }

  void query(const std::string& statement, std::span<const Value> values,
             const RowSink& sink) override {
    const PostgresParameters parameters(values);
    send(prepare(statement, parameters), parameters);
    finish(sink);
  }

  void bulk(const std::string& statement, const Table& table, const RowSink& sink) override {
    if (table.cells.empty()) return;
    std::string arrays = "$1";
    for (std::size_t i = 2; i <= table.columns.size(); ++i) arrays += fmt::format(", ${}", i);
    std::string text = statement;
    text.replace(text.find("{rows}"), 6,
                 fmt::format("unnest({}) AS r({})", arrays, fmt::join(table.columns, ", ")));
    const PostgresParameters parameters(table);
    send(prepare(text, parameters), parameters);
    finish(sink);
  }

  void repeat(const std::string& statement, std::span<const std::string_view> values) override {
    const std::array<Value, 1> sample{Untyped{}};
    const std::string& name = prepare(statement, PostgresParameters(sample));
    require(PQenterPipelineMode(session()) == 1);
    for (const auto text : values) {
      const std::array<Value, 1> value{Untyped{text}};
      send(name, PostgresParameters(value));
    }
    require(PQpipelineSync(session()) == 1);
    PostgresResult failure(nullptr, PQclear);
    for (;;) {
      PostgresResult result = next_result();
      if (!result) continue;
      if (PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC) break;
      if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) failure = std::move(result);
    }
    require(PQexitPipelineMode(session()) == 1);
    if (failure) raise(failure.get());
  }

 private:
  PGconn* session() const { return session_.get(); }

  void configure() {
    // The server ends the transaction of a frozen client, whose locks would hold up a takeover.
    const auto timeout = whole_milliseconds(timeout_);
    script(fmt::format("SET statement_timeout = {}; SET idle_in_transaction_session_timeout = {}",
                       timeout, std::min<std::int64_t>(timeout, 4000)));
    if (foreign_) return;
    // That timeout does not apply during a statement, so TCP must detect a vanished client.
    script(
        "SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_user_timeout = "
        "5000");
    // Queue tables go from empty to millions of rows faster than their statistics do, and a plan
    // that suited the empty table would stay. Each of Covey's statements has an index to follow.
    script(
        "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;"
        "SET enable_mergejoin = off; SET jit = off; SET max_parallel_workers_per_gather = 0;"
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'");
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
    // These errors are temporary: a failed connection, a lack of resources, a shutdown or
    // timeout, a system error, an unavailable lock, an idle timeout, and a primary that
    // has become read-only.
    for (const char* passing : {"08", "53", "57", "58", "55P03", "25P03", "25006"}) {
      if (state.starts_with(passing)) disconnect(cause);
    }
    throw Refused(cause, state == "23505");
  }

  /// Null after a statement's last result.
  PostgresResult next_result() {
    for (;;) {
      const int unsent = PQflush(session());
      require(unsent >= 0 && PQstatus(session()) == CONNECTION_OK);
      if (PQisBusy(session()) == 0) return {PQgetResult(session()), PQclear};
      pollfd socket{PQsocket(session()), static_cast<short>(POLLIN | (unsent ? POLLOUT : 0)), 0};
      // A little longer than the server's own timeout, whose message says more.
      if (::poll(&socket, 1, static_cast<int>(whole_milliseconds(timeout_ + timeout_ / 8))) == 0) {
        disconnect(fmt::format("no answer within {} ms", whole_milliseconds(timeout_)));
      }
      require(PQconsumeInput(session()) == 1);
    }
  }

  void finish(const RowSink& sink) {
    PostgresResult last(nullptr, PQclear);
    while (PostgresResult result = next_result()) {
      const ExecStatusType status = PQresultStatus(result.get());
      if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) {
        session_.reset();
        throw Refused("COPY cannot be used here", false);
      }
      last = std::move(result);
    }
    if (PQresultStatus(last.get()) == PGRES_FATAL_ERROR) raise(last.get());
    for (int row = 0; sink && row < PQntuples(last.get()); ++row)
      sink(PostgresRow(last.get(), row));
  }

  const std::string& prepare(const std::string& text, const PostgresParameters& parameters) {
    if (const auto found = names_.find(text); found != names_.end()) return found->second;
    auto name = fmt::format("covey{}", names_.size());
    require(PQsendPrepare(session(), name.c_str(), text.c_str(), parameters.count(),
                          parameters.types.data()) == 1);
    finish({});
    return names_.emplace(text, std::move(name)).first->second;
  }

  void send(const std::string& name, const PostgresParameters& parameters) {
    require(PQsendQueryPrepared(session(), name.c_str(), parameters.count(), parameters.data.data(),
                                parameters.lengths.data(), parameters.formats.data(),
                                foreign_ ? 0 : 1) == 1);
  }

  std::string location_;
  Duration timeout_;
  bool foreign_;
  std::unique_ptr<PGconn, void (*)(PGconn*)> session_{nullptr, PQfinish};
  std::unordered_map<std::string, std::string> names_;
};

}  // namespace

std::unique_ptr<Connection> connect_postgres(const ConnectOptions& options) {
  return std::make_unique<PostgresConnection>(options);
}

}  // namespace covey::store::sql
