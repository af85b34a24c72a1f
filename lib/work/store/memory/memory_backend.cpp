#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <set>
#include <tuple>
#include <unordered_map>

#include "store/attributes.h"
#include "store/backend.h"
#include "store/cluster_settings.h"
#include "store/memory/cluster_memory.h"
#include "store/memory/memory_agent.h"
#include "store/memory/memory_audit.h"
#include "store/memory/memory_mailboxes.h"
#include "store/memory/memory_turns.h"
#include "store/memory/memory_versions.h"
#include "store/plan.h"

namespace covey::store {
namespace {

/// Keys outlive their instances by far, so without a limit they would fill the node's memory.
constexpr std::size_t max_purged_keys = 1'000'000;

class MemoryBackend final : public Backend {
 public:
  MemoryBackend(std::string identity, InstanceId first_id)
      : identity_(std::move(identity)), next_id_(first_id), next_document_(first_id) {}

  const std::string& location() const override { return location_; }
  bool shared() const override { return false; }

  std::string identity() override {
    const std::lock_guard lock(mutex_);
    return identity_;
  }

  void set_identity(const std::string& identity) override {
    const std::scoped_lock lock(mutex_, lease_mutex_);
    identity_ = identity;
    settings_.erase(channel_key_setting);
    for (auto& [name, lease] : leases_) lease = {name, "", lease.token + 1, lease.renewals};
  }

  ClusterSettings settings() override {
    const std::lock_guard lock(mutex_);
    return settings_;
  }

  ClusterSettings edit_settings(const std::function<void(ClusterSettings&)>& edit) override {
    const std::lock_guard lock(mutex_);
    edit(settings_);
    return settings_;
  }

  void declare(const std::string& node, const std::string& holder,
               const std::vector<Version>& versions) override {
    const std::lock_guard lock(mutex_);
    versions_.declare(node, holder, versions);
  }

  std::vector<Version> versions(const VersionFilter& filter) override {
    const std::lock_guard lock(mutex_);
    return versions_.versions(filter);
  }

  std::vector<Declaration> declarations(const std::string& process) override {
    const std::lock_guard lock(mutex_);
    return versions_.declarations(process, leases());
  }

  void deploy(const std::string& node, const Version& version) override {
    const std::lock_guard lock(mutex_);
    versions_.deploy(node, version);
  }

  std::vector<KeptSignal> signals(const Page& page) override {
    const std::lock_guard lock(mutex_);
    return mailboxes_.list(page);
  }

  Outcomes commit(Transaction& transaction) override {
    const std::lock_guard lock(mutex_);
    check_fences(transaction, [this](const std::string& name) {
      const std::lock_guard lease_lock(lease_mutex_);
      return leases_[name];
    });
    Stored stored{.row = [this](InstanceId id) { return find(id); },
                  .key_use = [this](const Submission& submission) { return key_use(submission); },
                  .next_id = [this] { return next_id_++; },
                  .mailboxes = mailboxes_.read(mailboxes_wanted(transaction)),
                  .order = turns_.read(order_keys_wanted(transaction)),
                  .limits = turns_.read(limits_wanted(transaction), settings_,
                                        [this](InstanceId id) { return *find(id); })};
    Plan plan = plan_transaction(transaction,
                                 number_documents(transaction, [this] { return next_document_++; }),
                                 std::move(stored));
    mailboxes_.write(plan.mailboxes);
    turns_.write(plan);
    for (const auto& [id, row] : plan.rows) put(*row.instance);
    for (const auto& [row, digest, first] : plan.keys) {
      find_record(row->id).key =
          keys_.emplace(KeyName(row->process, row->key, digest), KeyUse{row->id}).first;
    }
    for (auto& entry : plan.history) find_record(entry.instance).history.push_back(entry.event);
    for (auto& document : plan.added) documents_[document.id] = std::move(document.bytes);
    for (const DocumentId id : plan.dropped) documents_.erase(id);
    for (const auto& [id, row] : plan.rows) {
      if (!row.erased) continue;
      if (const auto key = find_record(id).key) keys_.erase(*key);
      erase(id);
    }
    return std::move(plan.outcomes);
  }

  std::vector<Instance> list(const Filter& filter, const Page& page) override {
    const std::lock_guard lock(mutex_);
    std::vector<Instance> rows;
    visit(filter, page, [&](const Instance& row) {
      rows.push_back(row);
      return rows.size() < page.limit;
    });
    return rows;
  }

  std::vector<Tally> tally(const Filter& filter) override {
    const std::lock_guard lock(mutex_);
    std::map<std::pair<State, int>, Tally> groups;
    const auto count = [&](const Instance& row) {
      Tally& group = groups[{row.state, row.queue}];
      group = {row.state, row.queue, group.count + 1, group.weight + row.weight};
      return true;
    };
    visit(filter, {}, count);
    std::vector<Tally> tallies;
    tallies.reserve(groups.size());
    for (const auto& group : groups) tallies.push_back(group.second);
    return tallies;
  }

  std::int64_t count(const Filter& filter, std::int64_t most) override {
    const std::lock_guard lock(mutex_);
    std::int64_t found = 0;
    visit(filter, {}, [&](const Instance&) { return ++found < most; });
    return found;
  }

  std::vector<ProcessTally> tally_unfinished() override {
    const std::lock_guard lock(mutex_);
    std::map<std::pair<std::string_view, State>, ProcessTally> groups;
    for (const auto& [id, record] : records_) {
      const Instance& row = record.instance;
      if (is_finished(row.state)) continue;
      ProcessTally& group = groups[{row.process, row.state}];
      group = {row.process,
               row.state,
               group.count + 1,
               std::min(group.least_updated, row.updated),
               std::min(group.least_submitted, row.submitted),
               group.failed + (row.error.empty() ? 0 : 1)};
    }
    const auto tallies = groups | std::views::values;
    return {tallies.begin(), tallies.end()};
  }

  std::map<std::string, OrderKey> order_keys(const std::set<std::string>& keys,
                                             bool /*count*/) override {
    const std::lock_guard lock(mutex_);
    return turns_.order_keys(keys);
  }

  LimitUses limit_uses() override {
    const std::lock_guard lock(mutex_);
    return turns_.uses();
  }

  std::map<std::string, WallTime> first_finished() override {
    const std::lock_guard lock(mutex_);
    std::map<std::string, WallTime> found;
    for (const auto& [process, ended] : finished_) {
      if (!ended.empty()) found[process] = ended.begin()->first;
    }
    return found;
  }

  std::vector<std::optional<Bytes>> documents(std::span<const DocumentId> ids) override {
    const std::lock_guard lock(mutex_);
    std::vector<std::optional<Bytes>> found(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (const auto at = documents_.find(ids[i]); at != documents_.end()) found[i] = at->second;
    }
    return found;
  }

  std::vector<Event> history(InstanceId id) override {
    const std::lock_guard lock(mutex_);
    return find(id) ? find_record(id).history : std::vector<Event>();
  }

  std::size_t purge(WallTime before, std::size_t limit, const PurgeScope& scope) override {
    const std::lock_guard lock(mutex_);
    const std::set<InstanceId> named(scope.ids.begin(), scope.ids.end());
    std::vector<InstanceId> ids;
    for (const auto& [process, ended] : finished_) {
      if (scope.process && scope.process != process) continue;
      for (const auto& [time, id] : ended) {
        if (time >= before || ids.size() == limit) break;
        if (named.empty() || named.contains(id)) ids.push_back(id);
      }
    }
    for (const InstanceId id : ids) purge_one(id);
    if (!scope.process) mailboxes_.erase_expired_locks(before);
    return ids.size();
  }

  std::size_t purge_keys(WallTime before, std::size_t limit) override {
    const std::lock_guard lock(mutex_);
    std::size_t purged = 0;
    while (purged < limit && !purged_keys_.empty() && purged_keys_.begin()->first < before) {
      free_oldest_key();
      ++purged;
    }
    const auto exists = [this](InstanceId id) { return find(id) != nullptr; };
    for (const DocumentId id : mailboxes_.erase_old(before, limit - purged, exists)) {
      documents_.erase(id);
      ++purged;
    }
    return purged;
  }

  // This log is bounded by its number of entries instead.
  std::size_t purge_audit(WallTime, std::size_t) override { return 0; }

  std::int64_t write_audit(const AuditEntry& entry) override {
    const std::lock_guard lock(mutex_);
    return audit_.write(entry);
  }

  std::vector<AuditEntry> read_audit(const Page& page) override {
    const std::lock_guard lock(mutex_);
    return audit_.read(page);
  }

  Lease edit_lease(const std::string& name, bool /*wait*/,
                   const std::function<void(Lease&)>& edit) override {
    const std::scoped_lock lock(mutex_, lease_mutex_);
    Lease& lease = leases_[name];
    lease.name = name;
    edit(lease);
    return lease;
  }

  bool renew(const Fence& fence) override {
    const std::lock_guard lock(lease_mutex_);
    Lease& lease = leases_[fence.name];
    if (lease.holder.empty() || lease.token != fence.token) return false;
    ++lease.renewals;
    return true;
  }

  std::vector<Lease> leases() override {
    const std::lock_guard lock(lease_mutex_);
    std::vector<Lease> held;
    for (const auto& [name, lease] : leases_) {
      if (!lease.holder.empty()) held.push_back(lease);
    }
    return held;
  }

  std::vector<std::string> owners() override {
    const std::lock_guard lock(mutex_);
    std::set<std::string> names;
    for (const auto& [place, ids] : backlogs_) {
      if (!ids.empty()) names.insert(std::get<std::string>(place));
    }
    return {names.begin(), names.end()};
  }

  void with_agent(const std::string& agent, Access /*access*/, const AgentWork& work) override {
    const std::lock_guard lock(mutex_);
    MemoryAgent& tables = agents_[agent];
    {
      const std::lock_guard lease_lock(lease_mutex_);
      tables.show_lock(leases_[agent_lock(agent)]);
    }
    work(tables);
  }

 private:
  using KeyName = std::tuple<std::string, std::string, std::string>;  ///< Process, key and digest.
  using Keys = std::map<KeyName, KeyUse>;
  struct Record {
    Instance instance;
    std::optional<Keys::iterator> key;
    std::vector<Event> history;
  };
  using Visitor = std::function<bool(const Instance&)>;

  const Instance* find(InstanceId id) const {
    const auto at = records_.find(id);
    return at == records_.end() ? nullptr : &at->second.instance;
  }
  Record& find_record(InstanceId id) { return records_.at(id); }

  Keys::const_iterator first_with(const std::string& process, const std::string& key) const {
    return keys_.lower_bound({process, key, ""});
  }
  bool has_key(Keys::const_iterator at, const std::string& process, const std::string& key) const {
    return at != keys_.end() && std::get<0>(at->first) == process && std::get<1>(at->first) == key;
  }

  KeyUse key_use(const Submission& submission) const {
    const Instance& row = submission.instance;
    const auto same = keys_.find({row.process, row.key, submission.digest});
    KeyUse use = same == keys_.end() ? KeyUse() : same->second;
    const auto any = first_with(row.process, row.key);
    if (has_key(any, row.process, row.key)) use.any = any->second.same;
    return use;
  }

  void purge_one(InstanceId id) {
    if (const auto key = find_record(id).key) {
      (*key)->second.ended_as = find(id)->state;
      purged_keys_.emplace(find(id)->updated, *key);
      if (purged_keys_.size() > max_purged_keys) free_oldest_key();
    }
    erase(id);
  }

  void free_oldest_key() { keys_.erase(purged_keys_.extract(purged_keys_.begin()).mapped()); }

  /// Visits the matching rows in the page's order, until the visitor returns false.
  void visit(const Filter& filter, const Page& page, const Visitor& visitor) {
    if (filter.due_by) {
      for (const auto& [time, id] : sleeping_[filter.owner.value()]) {
        if (time > *filter.due_by || !visitor(*find(id))) break;
      }
      return;
    }
    std::set<InstanceId> named(filter.ids.begin(), filter.ids.end());
    const std::set<InstanceId>* ids = &all_;
    if (!named.empty()) {
      ids = &named;
    } else if (filter.process && filter.key && !filter.key->empty()) {
      for (auto at = first_with(*filter.process, *filter.key);
           has_key(at, *filter.process, *filter.key); ++at) {
        named.insert(at->second.same);
      }
      ids = &named;
    } else if (selects_backlog(filter)) {
      ids = &backlogs_[{*filter.owner, filter.states.front(), *filter.queue}];
    }
    const auto goes_on = [&](InstanceId id) {
      const Instance* row = find(id);
      return !row || !matches(filter, *row) || visitor(*row);
    };
    if (page.newest_first) {
      auto at = page.after == 0 ? ids->end() : ids->lower_bound(page.after);
      while (at != ids->begin() && goes_on(*std::prev(at))) --at;
    } else {
      auto at = ids->upper_bound(page.after);
      while (at != ids->end() && goes_on(*at)) ++at;
    }
  }

  void put(const Instance& row) {
    const auto [at, created] = records_.try_emplace(row.id);
    if (created) {
      all_.insert(all_.end(), row.id);
    } else {
      unindex(at->second.instance);
    }
    at->second.instance = row;
    if (is_active(row.state)) backlogs_[{row.owner, row.state, row.queue}].insert(row.id);
    if (is_finished(row.state)) finished_[row.process].insert({row.updated, row.id});
    if (row.state == State::limited) turns_.add_limited(row);
    if (row.state != State::sleeping) return;
    sleeping_[row.owner].insert({row.not_before, row.id});
    mailboxes_.add_sleeper(row);
  }

  void unindex(const Instance& row) {
    if (is_active(row.state)) backlogs_[{row.owner, row.state, row.queue}].erase(row.id);
    if (is_finished(row.state)) finished_[row.process].erase({row.updated, row.id});
    if (row.state == State::limited) turns_.remove_limited(row);
    if (row.state != State::sleeping) return;
    sleeping_[row.owner].erase({row.not_before, row.id});
    mailboxes_.remove_sleeper(row);
  }

  void erase(InstanceId id) {
    const Instance& row = find_record(id).instance;
    unindex(row);
    documents_.erase(row.original);
    documents_.erase(row.document);
    for (const Event& event : find_record(id).history) documents_.erase(event.input);
    for (const Attachment& each : links_of(row).attachments) documents_.erase(each.id);
    for (const DocumentId document : mailboxes_.erase_signals_to(id)) documents_.erase(document);
    all_.erase(id);
    records_.erase(id);
  }

  const std::string location_ = "memory";
  std::mutex mutex_;
  std::string identity_;
  InstanceId next_id_;
  DocumentId next_document_;
  std::unordered_map<InstanceId, Record> records_;
  std::unordered_map<DocumentId, Bytes> documents_;
  std::set<InstanceId> all_;
  std::map<std::tuple<std::string, State, int>, std::set<InstanceId>> backlogs_;
  std::map<std::string, std::set<std::pair<WallTime, InstanceId>>> finished_;  ///< By process.
  std::map<std::string, std::set<std::pair<WallTime, InstanceId>>> sleeping_;  ///< By owner.
  MemoryMailboxes mailboxes_;
  MemoryTurns turns_;
  Keys keys_;
  std::multimap<WallTime, Keys::iterator> purged_keys_;  ///< By when their instances finished.
  ClusterSettings settings_;
  MemoryAudit audit_;
  MemoryVersions versions_;
  std::map<std::string, MemoryAgent> agents_;
  std::mutex lease_mutex_;  ///< A separate mutex, so that a renewal waits for no transaction.
  std::map<std::string, Lease> leases_;
};

}  // namespace

std::unique_ptr<Backend> open_memory(const std::string& identity, InstanceId first_id) {
  return std::make_unique<MemoryBackend>(identity, first_id != 0 ? first_id : random_first_id());
}

}  // namespace covey::store
