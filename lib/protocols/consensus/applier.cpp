#include "consensus/applier.h"

#include <fmt/core.h>

#include <algorithm>

#include "consensus/operations.h"

namespace covey::raft {
namespace {

constexpr std::size_t max_unapplied_bytes = std::size_t{32} << 20;
constexpr std::size_t max_waiting_reads = 16'384;
constexpr std::size_t max_group_watches = 65'536;
/// So that one job does not hold up the loop's other work.
constexpr std::size_t job_reads = 64;
constexpr std::size_t job_answer_bytes = std::size_t{1} << 20;
constexpr std::size_t small_answer_bytes = 1024;
constexpr Duration look_interval = std::chrono::milliseconds(100);

bool changes_map(const wire::Operation& operation) {
  return operation.kind() == wire::Operation::PUT || operation.kind() == wire::Operation::SWAP;
}

bool is_quiet_watch(const wire::Request& request, const wire::Outcome& outcome) {
  return request.operation().kind() == wire::Operation::CHANGES && !outcome.listing() &&
         outcome.changes().empty() && outcome.failure() == wire::Outcome::NONE;
}

}  // namespace

Applier::Applier(const Context& context, Node& node, std::shared_ptr<State> state)
    : context_(context), node_(node), state_(std::move(state)) {}

void Applier::await_entry(Index index, MemberId client) {
  proposed_.erase(awaited_[index]);
  proposed_.insert(awaited_[index] = {node_.term(), client, log_.at(index)->request().id()});
}

void Applier::forget_applied() {
  while (!awaited_.empty() && awaited_.begin()->first <= applied_) {
    proposed_.erase(awaited_.extract(awaited_.begin()).mapped());
  }
}

void Applier::await_read(MemberId client, wire::Request request, std::uint64_t round) {
  if (std::exchange(reads_term_, node_.term()) != node_.term()) reads_ = {};
  reads_.add({client, std::move(request), round, context_.now() + longest_watch_wait});
}

bool Applier::overloaded() const {
  return log_.bytes_between(applied_, log_.last()) > max_unapplied_bytes ||
         reads_.awake() > max_waiting_reads;
}

void Applier::advance() {
  if (busy_) return;
  if (applied_ < log_.snapshot()->info.index()) return restore();
  if (snapshot_due()) return take_snapshot();
  const bool look = context_.now() >= next_look_;
  if (look) end_expired_leases();

  const auto work = std::make_shared<Work>();
  work->term = reads_term_;
  work->first = applied_ + 1;
  const Index last = log_.end_of_run(applied_, node_.commit(), context_.settings.window_bytes());
  for (Index index = work->first; index <= last; ++index) work->entries.push_back(log_.at(index));
  choose_reads(*work, look);
  if (work->entries.empty() && work->reads.empty()) return;

  const auto writes = [](const auto& entry) { return uses_machine(entry->request().operation()); };
  const auto reads = [](const Read& read) { return uses_machine(read.request.operation()); };
  run(
      std::ranges::any_of(work->entries, writes) || std::ranges::any_of(work->reads, reads),
      [work](State& state) { work->run(state); }, [this, work] { finish(*work); });
}

/// A client whose link is full gets no answer yet, so that large ones do not pile up there.
void Applier::choose_reads(Work& work, bool look) {
  if (reads_.empty()) return;
  const Replicator* leader = node_.term() == reads_term_ ? node_.replicator() : nullptr;
  if (leader == nullptr) return void(reads_ = {});
  if (look) reads_.wake_overdue(context_.now(), state_->revision());
  for (const auto& entry : work.entries) {
    const wire::Operation& operation = entry->request().operation();
    if (changes_map(operation)) reads_.wake_for_key(operation.name(), state_->revision());
  }
  reads_.confirm(leader->confirmed_round(), node_.commit(), applied_ + work.entries.size());
  work.reads = reads_.take(job_reads, [this](MemberId to) { return context_.peers.has_room(to); });
}

void Applier::Work::run(State& state) {
  for (const auto& entry : entries) written.push_back(state.apply(*entry, granted));
  for (std::size_t bytes = 0; read.size() < reads.size() && bytes < job_answer_bytes;) {
    read.push_back(state.read(reads[read.size()].request.operation()));
    bytes += read.back().ByteSizeLong();
  }
}

void Applier::run(bool off_loop, std::function<void(State&)> job, std::function<void()> done) {
  busy_ = true;
  const auto error = std::make_shared<std::optional<std::string>>();
  const auto guarded = [state = state_, job = std::move(job), error] {
    try {
      job(*state);
    } catch (const std::exception& fault) {
      *error = fault.what();
    } catch (...) {
      *error = "an exception of unknown type";
    }
  };
  const auto conclude = [this, done = std::move(done), error] {
    if (*error) return context_.fail("cannot apply the log: " + **error);
    busy_ = false;
    applied_ = state_->applied();
    done();
    forget_applied();
    context_.changed();
  };
  if (off_loop) return context_.environment.run_off_loop(guarded, conclude);
  guarded();
  conclude();
}

void Applier::finish(Work& work) {
  for (std::size_t i = 0; i < work.entries.size(); ++i) {
    const auto entry = awaited_.find(work.first + i);
    if (entry == awaited_.end() || !work.written[i]) continue;
    const auto& [term, client, request] = entry->second;
    // A later leader may have put another entry in its place.
    if (term == work.entries[i]->term()) answer(client, request, std::move(*work.written[i]));
  }
  finish_reads(work);
  if (!node_.leading()) work.granted.clear();
  for (wire::Claim& claim : work.granted) {
    *answers_[MemberId{claim.member()}].mutable_answers()->add_granted() = std::move(claim);
  }
  for (auto& [client, message] : std::exchange(answers_, {})) {
    message.set_cluster(context_.storage.cluster());
    context_.peers.send(client, std::move(message));
  }
}

void Applier::finish_reads(Work& work) {
  // The clients repeat their reads in a new term.
  if (work.term != reads_term_) return;
  for (; work.reads.size() > work.read.size(); work.reads.pop_back()) {
    reads_.put_back(std::move(work.reads.back()));
  }
  for (std::size_t i = 0; i < work.reads.size(); ++i) {
    Read& read = work.reads[i];
    wire::Outcome& outcome = work.read[i];
    if (is_quiet_watch(read.request, outcome) && context_.now() < read.answer_by) {
      if (reads_.sleeping() < max_group_watches) {
        reads_.put_to_sleep(std::move(read));
        continue;
      }
      outcome =
          make_failure(wire::Outcome::REFUSED,
                       fmt::format("the group has its limit of {} watches", max_group_watches));
    }
    reads_.forget(read);
    answer(read.client, read.request.id(), std::move(outcome));
  }
}

/// Small answers to one client share a message.
void Applier::answer(MemberId client, std::uint64_t id, wire::Outcome&& outcome) {
  outcome.set_id(id);
  if (outcome.ByteSizeLong() <= small_answer_bytes) {
    *answers_[client].mutable_answers()->add_list() = std::move(outcome);
    return;
  }
  wire::Message message = context_.message();
  *message.mutable_answers()->add_list() = std::move(outcome);
  context_.peers.send(client, std::move(message));
}

/// A renewal is applied after its holder sent it, so the holder's own lease ends first.
void Applier::end_expired_leases() {
  next_look_ = context_.now() + look_interval;
  Replicator* leader = node_.replicator();
  if (leader == nullptr) return;
  wire::Entry entry;
  wire::Operation& expiry = *entry.mutable_request()->mutable_operation();
  expiry.set_kind(wire::Operation::EXPIRE);
  leases_.begin_round(context_.now());
  for (const auto& [id, place] : state_->locks().claims()) {
    const wire::Claim& claim = *place.claim;
    if (!leases_.has_expired(id, claim.renewed(), std::chrono::milliseconds(claim.lease_ms())))
      continue;
    wire::Claim& expired = *expiry.add_claims();
    expired.set_id(id);
    expired.set_renewed(claim.renewed());
  }
  if (!expiry.claims().empty()) leader->propose(std::move(entry));
}

void Applier::restore() {
  run(true, [snapshot = log_.snapshot()](State& state) { state.restore(*snapshot); }, [] {});
}

/// Waiting until the log is as large as the state keeps the cost for each entry constant.
bool Applier::snapshot_due() const {
  const Snapshot& last = *log_.snapshot();
  const std::size_t limit = std::max(context_.settings.max_log_bytes, last.state.size());
  return log_.bytes_between(last.info.index(), applied_) * 100 > limit * snapshot_percent_;
}

void Applier::take_snapshot() {
  const auto snapshot = std::make_shared<Snapshot>();
  run(
      true, [snapshot](State& state) { *snapshot = state.save(); },
      [this, snapshot] {
        // The leader's may have arrived meanwhile.
        if (applied_ <= log_.snapshot()->info.index()) return;
        context_.storage.set_snapshot(snapshot);
        ++context_.environment.counter("snapshots");
      });
}

}  // namespace covey::raft
