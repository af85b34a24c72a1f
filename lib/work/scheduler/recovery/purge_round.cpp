#include "scheduler/recovery/purge_round.h"

#include <fmt/core.h>

#include <algorithm>

#include "scheduler/recovery/archive.h"
#include "store/rules.h"

namespace covey::scheduler {
namespace {

constexpr std::size_t purge_page = 2000;
constexpr std::int64_t archive_file_bytes = std::int64_t{256} << 20;

class Purge {
 public:
  Purge(store::Store& store, const std::string& node) : store_(store), node_(node) {}

  PurgeRound run(store::WallTime own_time) {
    // Use the earlier of the two clocks, so that one which runs ahead cannot purge too much.
    const store::WallTime now = std::min(own_time, store_.now());
    const store::WallTime general = now - round_.retention.finished.count();
    store_.purge(general, 0);
    for (const auto& [process, first] : store_.first_finished()) {
      const auto own = round_.by_process.find(process);
      const store::WallTime before =
          own == round_.by_process.end() ? general : now - own->second.count();
      if (first < before) purge_process(process, before);
    }
    note(store_.purge_keys(now - round_.retention.keys.count(), purge_page));
    note(store_.purge_audit(now - round_.retention.audit.count(), purge_page));
    return std::move(round_);
  }

 private:
  std::size_t note(std::size_t purged) {
    round_.more = round_.more || purged == purge_page;
    return purged;
  }

  void purge_process(const std::string& process, store::WallTime before) {
    store::Rule rule = store::rule_of(settings_, store::archive_rule, process);
    if (rule.empty()) rule = store::rule_of(settings_, store::archive_rule, "");
    if (rule.empty()) {
      round_.instances += note(store_.purge(before, purge_page, {process}));
      return;
    }
    const std::set<std::string> running = store::running_nodes(store_);
    for (auto each = rule.rbegin(); each != rule.rend(); ++each) {
      const auto first = std::ranges::find_first_of(each->nodes, running);
      if (first == each->nodes.end()) continue;
      if (*first == node_) archive_and_purge(process, before, each->value);
      return;
    }
    keep(process, fmt::format("only the settings of {}, which is not running, name their archive",
                              *rule.back().nodes.begin()));
  }

  void archive_and_purge(const std::string& process, store::WallTime before,
                         const std::string& folder) {
    std::vector<store::Instance> rows =
        store_.list({.states = {store::State::completed, store::State::terminated},
                     .process = process,
                     .updated_before = before},
                    {.limit = purge_page});
    store::PurgeScope scope{process};
    std::int64_t bytes = 0;
    for (auto row = rows.begin(); row != rows.end() && bytes < archive_file_bytes; ++row) {
      scope.ids.push_back(row->id);
      bytes += row->original_bytes + row->document_bytes;
    }
    if (rows.empty()) return;
    rows.resize(scope.ids.size());
    try {
      archive(store_, rows, folder);
    } catch (const store::Unreachable&) {
      throw;
    } catch (const Error& error) {
      return keep(process, fmt::format("they cannot be archived: {}", error.what()));
    }
    round_.instances += note(store_.purge(before, purge_page, scope));
    round_.more = round_.more || bytes >= archive_file_bytes;
  }

  void keep(const std::string& process, const std::string& cause) {
    round_.warnings.push_back(
        fmt::format("the old instances of {} are not purged, as {}", process, cause));
  }

  store::Store& store_;
  const std::string& node_;
  const store::ClusterSettings settings_ = store_.settings();
  PurgeRound round_{store::retention_in(settings_), store::process_retention(settings_)};
};

}  // namespace

PurgeRound purge_round(store::Store& store, const std::string& node, store::WallTime own_time) {
  return Purge(store, node).run(own_time);
}

}  // namespace covey::scheduler
