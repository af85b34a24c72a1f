#include "store/store.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <random>

#include "store/attributes.h"
#include "store/backend.h"
#include "store/text.h"

namespace covey::store {
namespace {

constexpr std::array<std::string_view, 6> state_names{"waiting",     "running",   "halted",
                                                      "interrupted", "completed", "terminated"};

bool is_name(std::string_view text) {
  return text.size() <= max_name_bytes && is_text(text);
}

void check_name(std::string_view what, std::string_view text) {
  if (is_name(text)) return;
  throw ConfigError(fmt::format("{} must be UTF-8 text of at most {} bytes", what, max_name_bytes));
}

void check_document(const std::optional<Bytes>& document) {
  if (!document || document->size() <= max_document_bytes) return;
  throw ConfigError(fmt::format("a document of {} bytes is over the limit of {} MiB",
                                document->size(), max_document_bytes >> 20));
}

void check_edits(const Instance& row, const std::vector<Event>& events) {
  check_name("a node's name", row.owner);
  for (const Event& event : events) {
    check_name("a node's name", event.node);
    check_name("a step's name", event.step);
    check_name("an outcome", event.outcome);
  }
}

void check_signal(const Signal& signal) {
  check_name("a signal's key", signal.key);
  check_document(signal.data);
}

void check_effects(const Effects& effects) {
  for (const std::string& key : effects.awaits) check_name("a signal's key", key);
  for (const Signal& signal : effects.signals) check_signal(signal);
  if (effects.attachments) {
    for (const NewAttachment& each : *effects.attachments) check_document(each.bytes);
  }
  if (effects.attributes) check_attributes(*effects.attributes);
  if (effects.child) Store::check(*effects.child);
  if (!effects.lock) return;
  check_name("a lock's name", effects.lock->name);
  check_name("a lock's user", effects.lock->user);
}

bool can_match(const Filter& filter) {
  // An empty key, as from an unset variable, must not select every instance that has none.
  if (filter.key == "" || filter.order_key == "" || filter.label == "") return false;
  // PostgreSQL would reject invalid text with an error, whereas the other stores find nothing.
  for (const auto& [name, value] : filter.attributes) {
    if (!is_name(name) || !is_name(value)) return false;
  }
  return std::ranges::all_of(
      std::array{&filter.process, &filter.key, &filter.owner, &filter.label, &filter.order_key},
      [](const std::optional<std::string>* text) { return is_name(text->value_or("")); });
}

void vacate(Lease& lease) {
  lease.holder.clear();
  ++lease.token;
}

}  // namespace

WallTime wall_time() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

std::string_view to_string(State state) {
  if (state == State::limited) return "limited";
  if (state == State::held) return "held";
  if (state == State::sleeping) return "sleeping";
  return state_names.at(static_cast<std::size_t>(state));
}

const std::vector<State>& active_states() {
  static const std::vector<State> states{State::limited, State::held, State::sleeping,
                                         State::waiting, State::running};
  return states;
}

std::optional<State> parse_state(std::string_view text) {
  const auto* at = std::ranges::find(state_names, text);
  if (at == state_names.end()) return std::nullopt;
  return static_cast<State>(at - state_names.begin());
}

std::string random_identity() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", entropy(), entropy(), entropy(), entropy());
}

std::string digest_of(std::string_view document) {
  std::string digest(32, '\0');
  auto* const out = reinterpret_cast<unsigned char*>(digest.data());
  if (EVP_Digest(document.data(), document.size(), out, nullptr, EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL cannot compute SHA-256");
  }
  return digest;
}

bool selects_backlog(const Filter& filter) {
  return filter.ids.empty() && filter.owner && filter.queue && filter.states.size() == 1 &&
         is_active(filter.states.front());
}

Store::Store(const Options& options)
    : backend_([&] {
        check_url(options.url);
        return options.url == "memory" ? open_memory(options.cluster) : open_database(options);
      }()) {}

Store::Store(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}

Store::~Store() = default;

const std::string& Store::location() const {
  return backend_->location();
}

bool Store::shared() const {
  return backend_->shared();
}

std::string Store::identity() {
  return backend_->identity();
}

std::string Store::renew_identity() {
  std::string identity = random_identity();
  backend_->set_identity(identity);
  return identity;
}

std::string Store::fingerprint() {
  return backend_->fingerprint();
}

std::string Store::database_identity() {
  return backend_->database_identity();
}

std::vector<std::string> Store::warnings() {
  return backend_->warnings();
}

bool Store::outdated() const {
  return backend_->outdated();
}

std::vector<Lease> Store::migrate(const std::vector<Lease>& expired) {
  return backend_->migrate(expired);
}

void Store::check_hand_over() {
  backend_->check_hand_over();
}

std::vector<std::string> Store::hand_over() {
  return backend_->hand_over();
}

ClusterSettings Store::settings() {
  return backend_->settings();
}

ClusterSettings Store::edit_settings(const std::function<void(ClusterSettings&)>& edit) {
  return backend_->edit_settings(edit);
}

void Store::declare(const std::string& node, const std::string& holder,
                    const std::vector<Version>& versions) {
  backend_->declare(node, holder, versions);
}

std::vector<Version> Store::versions(const VersionFilter& filter) {
  return is_name(filter.process.value_or("")) ? backend_->versions(filter) : std::vector<Version>();
}

std::vector<Declaration> Store::declarations(const std::string& process) {
  return is_name(process) ? backend_->declarations(process) : std::vector<Declaration>();
}

void Store::deploy(const std::string& node, const Version& version) {
  check_name("a process's name", version.process);
  backend_->deploy(node, version);
}

void Store::check(const Submission& submission) {
  check_name("a process's name", submission.instance.process);
  check_name("a key", submission.instance.key);
  check_name("a label", submission.instance.label);
  check_name("an order key", submission.instance.order_key);
  check_attributes(submission.instance.attributes);
  check_edits(submission.instance, submission.events);
  check_document(submission.document);
  check_document(submission.original);
  for (const NewAttachment& each : submission.attachments) check_document(each.bytes);
}

Outcomes Store::commit(Transaction& transaction) {
  for (Submission& submission : transaction.submissions) {
    check(submission);
    if (submission.instance.key.empty() || !submission.digest.empty()) continue;
    submission.digest = digest_of(submission.document.view());
  }
  for (const Change& change : transaction.changes) {
    check_edits(change.instance, change.events);
    check_document(change.document);
    if (change.effects) check_effects(*change.effects);
  }
  for (const Signal& signal : transaction.signals) check_signal(signal);
  for (const std::string& key : transaction.discarded) check_signal({key});
  return backend_->commit(transaction);
}

std::vector<Instance> Store::list(const Filter& filter, const Page& page) {
  if (page.limit == 0 || !can_match(filter)) return {};
  Page bounded = page;
  bounded.limit = std::min<std::size_t>(page.limit, INT64_MAX);
  return backend_->list(filter, bounded);
}

std::optional<Instance> Store::find(InstanceId id) {
  auto rows = list({.ids = {id}});
  if (rows.empty()) return std::nullopt;
  return std::move(rows.front());
}

std::vector<Tally> Store::tally(const Filter& filter) {
  return can_match(filter) ? backend_->tally(filter) : std::vector<Tally>();
}

std::int64_t Store::count(const Filter& filter, std::int64_t most) {
  return can_match(filter) ? backend_->count(filter, most) : 0;
}

std::vector<ProcessTally> Store::tally_unfinished() {
  return backend_->tally_unfinished();
}

std::map<std::string, OrderKey> Store::order_keys(const std::set<std::string>& keys, bool count) {
  return keys.empty() ? std::map<std::string, OrderKey>() : backend_->order_keys(keys, count);
}

LimitUses Store::limit_uses() {
  return backend_->limit_uses();
}

std::vector<std::optional<Bytes>> Store::documents(std::span<const DocumentId> ids) {
  auto found = backend_->documents(ids);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == 0) found[i] = Bytes();
  }
  return found;
}

std::vector<Event> Store::history(InstanceId id) {
  return backend_->history(id);
}

std::vector<KeptSignal> Store::signals(const Page& page) {
  return backend_->signals(page);
}

std::map<std::string, WallTime> Store::first_finished() {
  return backend_->first_finished();
}

std::size_t Store::purge(WallTime before, std::size_t limit, const PurgeScope& scope) {
  return backend_->purge(before, limit, scope);
}

std::size_t Store::purge_keys(WallTime before, std::size_t limit) {
  return backend_->purge_keys(before, limit);
}

std::size_t Store::purge_audit(WallTime before, std::size_t limit) {
  return backend_->purge_audit(before, limit);
}

std::int64_t Store::write_audit(const AuditEntry& entry) {
  return backend_->write_audit(entry);
}

std::vector<AuditEntry> Store::read_audit(const Page& page) {
  return backend_->read_audit(page);
}

std::optional<WallTime> Store::server_time() {
  return backend_->server_time();
}

Lease Store::acquire(const std::string& name, const std::string& holder,
                     const std::optional<Lease>& expired, Duration length) {
  check_name("a lease's name", name);
  check_name("a lease's holder", holder);
  return backend_->edit_lease(name, false, [&](Lease& lease) {
    if (lease.holder == holder || (!lease.holder.empty() && lease != expired)) return;
    lease.holder = holder;
    lease.length = std::chrono::ceil<std::chrono::milliseconds>(length);
    lease.level = feature_level;
    ++lease.token;
  });
}

bool Store::renew(const Fence& fence) {
  return backend_->renew(fence);
}

void Store::release(const Fence& fence) {
  backend_->edit_lease(fence.name, true, [&](Lease& lease) {
    if (lease.token == fence.token) vacate(lease);
  });
}

bool Store::revoke(const Lease& expired) {
  const Lease now = backend_->edit_lease(expired.name, false, [&](Lease& lease) {
    if (lease == expired) vacate(lease);
  });
  return now.holder.empty();
}

std::vector<Lease> Store::leases(const std::string& prefix) {
  auto held = backend_->leases();
  std::erase_if(held, [&](const Lease& lease) { return !lease.name.starts_with(prefix); });
  return held;
}

std::vector<std::string> Store::absent_owners() {
  auto owners = backend_->owners();
  const auto held = backend_->leases();
  std::erase_if(owners, [&](const std::string& owner) {
    return std::ranges::binary_search(held, node_lease(owner), {}, &Lease::name);
  });
  return owners;
}

PluginTables* Store::plugins() {
  return backend_->plugins();
}

void Store::open_agent(const std::string& agent) {
  backend_->open_agent(agent);
}

AgentReply Store::ask_agent(const std::string& agent, const AgentRequest& request) {
  return backend_->ask_agent(agent, request);
}

void Store::with_agent(const std::string& agent, Access access, const AgentWork& work) {
  backend_->with_agent(agent, access, work);
}

AgentReply Backend::ask_agent(const std::string& agent, const AgentRequest& request) {
  AgentReply reply;
  with_agent(agent, request.only_reads() ? Access::read : Access::write,
             [&](AgentTables& tables) { reply = carry_out(request, tables); });
  return reply;
}

}  // namespace covey::store
