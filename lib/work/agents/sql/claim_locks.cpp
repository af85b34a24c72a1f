#include "agents/sql/claim_locks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <system_error>

#include "store/sql/url.h"
#include "store/store.h"

namespace covey::agents {
namespace {

/// Implements the claims as advisory locks of an open transaction. A pooler keeps a transaction on
/// one server connection, whereas a session's locks would pass to its other clients. Each renewal
/// begins a new transaction, so that none grows old.
class PostgresClaimLocks final : public ClaimLocks {
 public:
  explicit PostgresClaimLocks(const std::string& url)
      : session_(store::sql::connect_postgres({.url = url, .foreign = true})) {
    begin();
  }

  bool intact() override {
    if (Clock::now() < last_answer_ + std::chrono::seconds(1)) return true;
    try {
      script("SELECT 1");
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void renew() override {
    session_->script("ROLLBACK");
    begin();
  }

  void lock(std::int64_t agent, std::int64_t cluster) override {
    held_.emplace(agent, cluster);
    script(lock_statement(agent, cluster));
  }

  void unlock(std::int64_t agent, std::int64_t cluster) override {
    if (held_.erase({agent, cluster}) > 0) renew();
  }

  bool has_rival(std::int64_t agent, std::int64_t cluster) override {
    bool found = false;
    session_->run(R"(SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
                     AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                     AND classid::bigint = $1 AND objid::bigint <> $2)",
                  {agent, cluster}, [&](const store::sql::Row&) { found = true; });
    return found;
  }

 private:
  static std::string lock_statement(std::int64_t agent, std::int64_t cluster) {
    return fmt::format("SELECT pg_advisory_xact_lock_shared({}, {});", agent, cluster);
  }

  void begin() {
    session_->begin();
    // The server frees the locks of a node that is frozen, or whose host has vanished.
    std::string statements = fmt::format("SET LOCAL idle_in_transaction_session_timeout = '{}s';",
                                         6 * renewal_interval.count());
    for (const auto& [agent, cluster] : held_) statements += lock_statement(agent, cluster);
    script(statements);
  }

  void script(const std::string& statements) {
    session_->script(statements);
    last_answer_ = Clock::now();
  }

  const std::unique_ptr<store::sql::Connection> session_;
  std::set<std::pair<std::int64_t, std::int64_t>> held_;
  TimePoint last_answer_;
};

/// Implements the claims as locks on single bytes of the SQLite file's folder. The file itself
/// cannot be used, since closing any descriptor of it drops the locks that SQLite holds there.
class SqliteClaimLocks final : public ClaimLocks {
 public:
  explicit SqliteClaimLocks(const std::filesystem::path& file)
      : folder_(file.parent_path()),
        file_number_(claim_number(file.filename())),
        descriptor_(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail();
  }
  ~SqliteClaimLocks() override { ::close(descriptor_); }
  SqliteClaimLocks(const SqliteClaimLocks&) = delete;
  SqliteClaimLocks& operator=(const SqliteClaimLocks&) = delete;

  bool intact() override { return true; }
  void renew() override {}

  void lock(std::int64_t agent, std::int64_t cluster) override {
    control(F_OFD_SETLK, F_RDLCK, first_byte(agent) + cluster, 1);
  }

  void unlock(std::int64_t agent, std::int64_t cluster) override {
    control(F_OFD_SETLK, F_UNLCK, first_byte(agent) + cluster, 1);
  }

  bool has_rival(std::int64_t agent, std::int64_t cluster) override {
    // A length of zero would mean all that follows.
    const auto locked = [&](std::int64_t from, std::int64_t to) {
      return from < to &&
             control(F_OFD_GETLK, F_WRLCK, first_byte(agent) + from, to - from) != F_UNLCK;
    };
    return locked(0, cluster) || locked(cluster + 1, range);
  }

 private:
  std::int64_t first_byte(std::int64_t agent) const { return (agent ^ file_number_) * range; }

  short control(int command, short type, std::int64_t start, std::int64_t length) const {
    struct flock bytes{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    if (::fcntl(descriptor_, command, &bytes) != 0) fail();
    return bytes.l_type;
  }

  [[noreturn]] void fail() const {
    throw store::Unreachable(fmt::format("cannot lock the folder {}: {}", folder_,
                                         std::generic_category().message(errno)));
  }

  const std::string folder_;
  const std::int64_t file_number_;
  const int descriptor_;
};

/// ODBC has no lock that all databases share, short of a table, so its claims keep nobody out.
class NoClaimLocks final : public ClaimLocks {
 public:
  bool intact() override { return true; }
  void renew() override {}
  void lock(std::int64_t, std::int64_t) override {}
  void unlock(std::int64_t, std::int64_t) override {}
  bool has_rival(std::int64_t, std::int64_t) override { return false; }
};

}  // namespace

std::unique_ptr<ClaimLocks> open_claim_locks(const std::string& url) {
  const store::sql::Dialect dialect = store::sql::dialect_of(url);
  if (dialect == store::sql::Dialect::odbc) return std::make_unique<NoClaimLocks>();
  if (dialect == store::sql::Dialect::postgres) return std::make_unique<PostgresClaimLocks>(url);
  return std::make_unique<SqliteClaimLocks>(store::sql::sqlite_path(url));
}

std::int64_t claim_number(const std::string& text) {
  std::int64_t number = 0;
  for (const unsigned char byte : store::digest_of(text).substr(0, 4)) number = number * 256 + byte;
  return number % ClaimLocks::range;
}

}  // namespace covey::agents
