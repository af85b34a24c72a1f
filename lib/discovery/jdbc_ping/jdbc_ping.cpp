#include <fmt/core.h>
#include <libpq-fe.h>

#include <cstdlib>
#include <mutex>

#include "config/text.h"
#include "covey/directory.h"
#include "covey/error.h"
#include "jdbc_ping/jdbc_url.h"

namespace covey {
namespace {

class TableDirectory final : public Directory {
 public:
  TableDirectory(std::string uri, const Attributes& attributes, std::string cluster)
      : uri_(std::move(uri)),
        user_(attributes.text("connection_username")),
        password_(attributes.text("connection_password")),
        cluster_(std::move(cluster)) {}

  std::vector<Endpoint> list() override {
    const Result rows =
        run("SELECT host, port FROM covey_ping_v1 WHERE cluster = $1 LIMIT 4096", {});
    std::vector<Endpoint> members;
    for (int row = 0; row < PQntuples(rows.get()); ++row) {
      const auto port = std::strtoul(PQgetvalue(rows.get(), row, 1), nullptr, 10);
      const auto member = Endpoint::parse(PQgetvalue(rows.get(), row, 0), port);
      if (member) members.push_back(*member);
    }
    return members;
  }

  void add(const Endpoint& member) override {
    run("INSERT INTO covey_ping_v1 VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", member);
  }

  void remove(const Endpoint& member) override {
    run("DELETE FROM covey_ping_v1 WHERE cluster = $1 AND host = $2 AND port = $3", member);
  }

 private:
  /// The timeout is not set for the session, which a pooler may pass on to other clients.
  static constexpr const char* begin_with_timeout = "BEGIN; SET LOCAL statement_timeout = '5s'";

  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  /// Binds the cluster, and the member's host and port unless it is empty.
  Result run(const char* sql, const Endpoint& member) {
    if (!connection_) connect();
    const std::string host = member.host(), port = std::to_string(member.port);
    const char* values[] = {cluster_.c_str(), host.c_str(), port.c_str()};
    execute(begin_with_timeout);
    Result result(PQexecParams(connection_.get(), sql, member.empty() ? 1 : 3, nullptr, values,
                               nullptr, nullptr, 0),
                  PQclear);
    const ExecStatusType status = PQresultStatus(result.get());
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) disconnect_and_fail();
    execute("COMMIT");
    return result;
  }

  void execute(const char* statements) {
    const Result result(PQexec(connection_.get(), statements), PQclear);
    if (PQresultStatus(result.get()) != PGRES_COMMAND_OK) disconnect_and_fail();
  }

  void connect() {
    // Later keywords win, so the URI overrides the timeouts, and the attributes override the URI.
    const char* keywords[] = {"connect_timeout", "tcp_user_timeout",
                              "keepalives_idle", "fallback_application_name",
                              "dbname",          "user",
                              "password",        nullptr};
    const char* values[] = {"5",           "10000",           "10",   "covey", uri_.c_str(),
                            user_.c_str(), password_.c_str(), nullptr};
    connection_.reset(PQconnectdbParams(keywords, values, 1));
    if (PQstatus(connection_.get()) != CONNECTION_OK) disconnect_and_fail();
    PQsetNoticeProcessor(connection_.get(), [](void*, const char*) {}, nullptr);
    // This may fail and the table still be there: another member made it first, or an
    // administrator.
    PQclear(PQexec(connection_.get(),
                   "SET LOCAL statement_timeout = '5s'; CREATE TABLE IF NOT EXISTS covey_ping_v1 "
                   "(cluster text, host text, port integer, PRIMARY KEY (cluster, host, port))"));
  }

  [[noreturn]] void disconnect_and_fail() {
    const std::string message = PQerrorMessage(connection_.get());
    connection_.reset();
    throw Error("PostgreSQL: " + message.substr(0, message.find('\n')));
  }

  std::string uri_;
  std::string user_;
  std::string password_;
  std::string cluster_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
};

std::unique_ptr<Protocol> create_jdbc_ping(Environment& environment, const Attributes& attributes) {
  const PostgresAddress address = read_jdbc_url(attributes.text("connection_url"));
  if (!address.ignored.empty()) {
    environment.log(LogLevel::info, fmt::format("ignored in connection_url, as for Java only: {}",
                                                config::join(address.ignored)));
  }
  return create_discovery(
      environment, std::make_unique<TableDirectory>(address.uri, attributes, environment.cluster()),
      attributes.duration("stale_after"));
}

LayerType jdbc_ping_layer() {
  return {
      "JDBC_PING",
      "Finds members through a table in PostgreSQL",
      Rank::discovery,
      {{.name = "connection_url", .help = "jdbc:postgresql://HOST:PORT/DATABASE", .required = true},
       {.name = "connection_username", .help = "The database user"},
       {.name = "connection_password", .help = "That user's password", .secret = true},
       {"stale_after", AttributeType::duration, "1m",
        "An entry that has been outside the view this long is removed", 1000}},
      create_jdbc_ping,
      [](const Attributes& attributes) { read_jdbc_url(attributes.text("connection_url")); }};
}

}  // namespace

void register_jdbc_ping() {
  static std::once_flag once;
  std::call_once(once, [] { register_layer(jdbc_ping_layer()); });
}

}  // namespace covey
