#include "store/postgres/connect.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <ranges>

namespace covey::store::sql {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Keywords = std::vector<std::pair<std::string, std::string>>;

/// A host that is silent for this long is given up for the URL's next one.
constexpr seconds next_host_after{3};
/// A connection to the store ends once the server's host has been silent for this long.
constexpr Duration silent_store_timeout = seconds(5);

/// The lists of a URL that have one item for each host.
class HostLists {
 public:
  explicit HostLists(const std::string& url) {
    const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed(
        PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
    for (const auto* option = parsed.get(); option && option->keyword; ++option) {
      const std::string keyword = option->keyword;
      if (!option->val || (keyword != "host" && keyword != "hostaddr" && keyword != "port"))
        continue;
      for (const auto item : std::views::split(std::string_view(option->val), ','))
        lists_[keyword].emplace_back(item.begin(), item.end());
      count_ = std::max(count_, lists_[keyword].size());
    }
  }

  std::size_t count() const { return count_; }

  /// Adds the lists, turned so that they begin with the host at `first`.
  void append_from(std::size_t first, Keywords& keywords) const {
    for (auto [keyword, list] : lists_) {
      if (list.size() != count_) continue;
      std::ranges::rotate(list, list.begin() + static_cast<std::ptrdiff_t>(first));
      keywords.emplace_back(keyword, fmt::to_string(fmt::join(list, ",")));
    }
  }

  std::size_t place_of(const PGconn* session) const {
    const auto matches = [&](const char* keyword, std::size_t place, const char* value) {
      const auto list = lists_.find(keyword);
      if (list == lists_.end() || list->second.size() != count_) return true;
      return list->second[place].empty() || list->second[place] == value;
    };
    for (std::size_t place = 0; place < count_; ++place) {
      if (matches("host", place, PQhost(session)) && matches("port", place, PQport(session)) &&
          matches("hostaddr", place, PQhostaddr(session)))
        return place;
    }
    return 0;
  }

 private:
  std::map<std::string, std::vector<std::string>> lists_;
  std::size_t count_ = 1;
};

/// Remembers for each URL which host served last. Every new connection would otherwise wait for a
/// dead first host.
std::atomic<std::size_t>& last_host_of(const std::string& url) {
  // These are never destroyed, since an abandoned worker may still connect while the process exits.
  static auto& mutex = *new std::mutex;
  static auto& places = *new std::map<std::string, std::atomic<std::size_t>>;
  const std::lock_guard lock(mutex);
  return places[url];
}

}  // namespace

PostgresSession open_session(const ConnectOptions& options) {
  const HostLists hosts(options.url);
  seconds patience = std::chrono::floor<seconds>(options.timeout) + seconds(1);
  if (hosts.count() > 1) patience = std::min(patience, next_host_after);
  const Duration silence =
      options.foreign ? options.timeout : std::min(options.timeout, silent_store_timeout);
  // The URL overrides the keywords that come before `dbname`.
  Keywords keywords{{"connect_timeout", std::to_string(patience.count())},
                    {"fallback_application_name", "covey"},
                    {"keepalives_idle", "2"},
                    {"keepalives_interval", "1"},
                    {"tcp_user_timeout", std::to_string(silence / milliseconds(1) + 1000)}};
  if (hosts.count() > 1) keywords.emplace_back("target_session_attrs", "read-write");
  keywords.emplace_back("dbname", options.url);
  keywords.emplace_back("client_encoding", "UTF8");
  if (hosts.count() > 1) hosts.append_from(last_host_of(options.url), keywords);

  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : keywords) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
  values.push_back(nullptr);
  PostgresSession session(PQconnectdbParams(keys.data(), values.data(), 1), PQfinish);
  if (hosts.count() > 1 && PQstatus(session.get()) == CONNECTION_OK)
    last_host_of(options.url) = hosts.place_of(session.get());
  return session;
}

}  // namespace covey::store::sql
