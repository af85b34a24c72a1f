#include "consensus/server.h"

#include <fmt/core.h>

#include "config/text.h"
#include "consensus/operations.h"
#include "consensus/voter_changes.h"
#include "consensus/voters.h"

namespace covey::raft {
namespace {

constexpr Duration announcement_interval = std::chrono::seconds(1);
constexpr std::size_t max_reports_kept = 64;

}  // namespace

Server::Server(Context context, std::shared_ptr<State> state)
    : context_(with_wake_up(std::move(context))),
      machine_(state->machine_name()),
      applier_(context_, node_, std::move(state)) {
  context_.peers.advertise({{}, context_.settings.name, storage_.id(), machine_});
}

Context Server::with_wake_up(Context context) {
  context.changed = [this] { advance_timer_.start_within({}); };
  return context;
}

void Server::view_changed() {
  node_.check_leader();
  next_announcement_ = {};
  tick_timer_.start({});
}

void Server::tick() {
  tick_timer_.start(context_.settings.heartbeat);
  if (storage_.cluster() == 0) founding_.proceed();
  start_once_founded();
  if (context_.now() >= next_announcement_) announce();
  node_.tick();
  if (Replicator* leader = node_.replicator()) admit_voters(context_, *leader);
  advance();
}

void Server::advance() {
  if (node_.leading() && announced_term_ != node_.term()) announce();
  applier_.advance();
}

void Server::start_once_founded() {
  if (has_voters_ || storage_.log().voters().list().empty()) return;
  has_voters_ = true;
  node_.check_leader();
}

void Server::receive(MemberId from, wire::Message& message) {
  if (message.has_requests()) return take_requests(from, message);
  if (message.has_inquiry()) {
    return context_.peers.send_once(from, standing(message.inquiry().founding()));
  }
  const Replica* replica = context_.peers.find(from);
  if (replica == nullptr || from == context_.environment.self().id) return;
  if (replica->log == storage_.id()) {
    return context_.fail(
        fmt::format("another running member has a copy of the log in {}; stop one "
                    "of the two for good",
                    storage_.location()));
  }
  if (context_.peers.find_log(replica->log) == replica) receive_from_replica(*replica, message);
}

void Server::receive_from_replica(const Replica& from, wire::Message& message) {
  if (message.has_standing()) return hear_standing(from, message);
  // Only a cluster that lists this log, or whose leader has chosen to fill it, sends it anything.
  if (storage_.cluster() == 0) storage_.change_state().set_cluster(message.cluster());
  if (message.cluster() == storage_.cluster() && message.cluster() != 0)
    node_.receive(from, message);
}

void Server::take_requests(MemberId client, wire::Message& message) {
  if (message.cluster() != storage_.cluster() || !reason_not_to_serve().empty()) {
    return context_.peers.send_once(client, standing());
  }
  wire::Message answers = context_.message();
  for (wire::Request& request : *message.mutable_requests()->mutable_list()) {
    const std::uint64_t id = request.id();
    auto outcome = take_request(client, request, *node_.replicator());
    if (!outcome) continue;
    outcome->set_id(id);
    *answers.mutable_answers()->add_list() = std::move(*outcome);
  }
  if (answers.has_answers()) context_.peers.send(client, std::move(answers));
}

/// Returns the outcome if it is known at once.
std::optional<wire::Outcome> Server::take_request(MemberId client, wire::Request& request,
                                                  Replicator& leader) {
  wire::Operation& operation = *request.mutable_operation();
  std::string fault = fault_in(operation);
  if (fault.empty() && uses_machine(operation)) fault = fault_in_machines();
  if (!fault.empty()) return make_failure(wire::Outcome::REFUSED, fault);
  if (changes_voters(operation) || operation.kind() == wire::Operation::VOTERS) {
    return manage_voters(context_, leader, operation);
  }
  if (applier_.awaits(client, request.id())) return {};
  if (operation.kind() != wire::Operation::RENEW && (applier_.overloaded() || leader.lags())) {
    return make_failure(wire::Outcome::AGAIN, "the leader has too many requests waiting");
  }
  if (!goes_through_log(operation)) {
    applier_.await_read(client, std::move(request), leader.confirm_lead());
    return {};
  }
  if (uses_machine(operation)) operation.set_name(machine_);
  wire::Entry entry;
  *entry.mutable_request() = std::move(request);
  applier_.await_entry(leader.propose(std::move(entry)), client);
  return {};
}

/// A command would stop every voter that cannot apply it.
std::string Server::fault_in_machines() const {
  if (machine_.empty())
    return fmt::format("the voter {} has no state machine", context_.settings.name);
  for (const wire::Voter& voter : storage_.log().voters().list()) {
    const Replica* replica = context_.peers.find_log(voter.log());
    if (replica == nullptr || replica->machine == machine_) continue;
    return fmt::format("the voter {} lacks the state machine '{}'", replica->name, machine_);
  }
  return {};
}

std::string Server::reason_not_to_serve() const {
  if (context_.now() < rival_until_) {
    return fmt::format(
        "{} and {} belong to different sets of voters, with separate histories; stop "
        "one of the sets",
        context_.settings.name, rival_);
  }
  if (node_.leading()) return {};
  if (storage_.cluster() == 0) return founding_.obstacle();
  if (const Replica* leader = context_.peers.find_log(node_.leader())) {
    return fmt::format("the leader, {}, does not answer this member", leader->name);
  }
  std::vector<std::string> missing;
  const auto present = [&](LogId log) { return context_.peers.find_log(log) != nullptr; };
  for (const wire::Voter& voter : storage_.log().voters().list()) {
    if (voter.log() != 0 && !present(voter.log())) missing.push_back(voter.name());
  }
  if (missing.empty() || is_majority(storage_.log().voters(), present)) {
    return "the voters have not elected a leader";
  }
  return fmt::format("a majority of the voters is needed, but {} are away or have lost their logs",
                     config::join(missing));
}

wire::Message Server::standing(ClusterId founding) const {
  wire::Message message = context_.message();
  wire::Standing& standing = *message.mutable_standing();
  standing.set_reason(reason_not_to_serve());
  standing.set_leading(node_.leading());
  standing.set_commit(node_.commit());
  *standing.mutable_voters() = storage_.log().voters();
  standing.set_founding(founding);
  if (storage_.cluster() == 0) standing.set_members(config::join(context_.settings.members, ","));
  return message;
}

/// A leader tells the replicas' clients of itself, and shows each replica whether it is a voter.
/// Any replica speaks to a member that has its log, which is either dead or must be found out.
void Server::announce() {
  next_announcement_ = context_.now() + announcement_interval;
  if (node_.leading()) announced_term_ = node_.term();
  for (const Replica& replica : context_.peers.replicas()) {
    const bool self = replica.member == context_.environment.self().id;
    if (node_.leading() || (!self && replica.log == storage_.id())) {
      context_.peers.send(replica.member, standing());
    }
  }
  if (!node_.leading()) return;
  check_own_place(storage_.log().voters());
  check_absent_voters();
}

void Server::check_absent_voters() {
  for (const wire::Voter& voter : storage_.log().voters().list()) {
    if (context_.peers.find_log(voter.log()) != nullptr) continue;
    if (!context_.peers.has_client_named(voter.name())) continue;
    report(fmt::format(
        "the voter {0} is missing, although a member has that name. Give that member RAFT with {0} "
        "in members, or run 'covey voters remove {0}'",
        voter.name()));
  }
}

void Server::hear_standing(const Replica& from, const wire::Message& message) {
  const wire::Standing& standing = message.standing();
  const bool empty = storage_.cluster() == 0;
  if (message.cluster() != storage_.cluster() && !empty) {
    if (!standing.leading()) return;
    rival_ = from.name;
    rival_until_ = context_.now() + 3 * announcement_interval;
    return report(
        fmt::format("the log in {} has a different history from that of the leader {}. "
                    "Stop one of the two sets of voters, or move its logs away",
                    storage_.location(), from.name));
  }
  if (standing.leading() || (empty && !standing.voters().list().empty())) {
    check_own_place(standing.voters());
  }
  if (empty) founding_.hear(from.member, message);
  start_once_founded();
}

void Server::check_own_place(const wire::Voters& voters) {
  const Settings& settings = context_.settings;
  const wire::Voter* own = find_voter(voters, settings.name);
  if (own == nullptr) {
    report(
        fmt::format("members names {0}, but it is no voter: the voters are {1}. To make it one, "
                    "run 'covey voters add {0}'",
                    settings.name, config::join(names_of(voters))));
  } else if (own->log() != 0 && own->log() != storage_.id()) {
    report(
        fmt::format("the log in {} is not the one with which {} has voted: that was lost, or "
                    "another member has it. This member does not vote unless a leader admits it "
                    "with a whole log",
                    storage_.location(), settings.name));
  } else if (names_of(voters) != settings.members) {
    const std::string text = fmt::format(
        "members has no effect after the first start; the voters are {}. 'covey voters' changes "
        "them",
        config::join(names_of(voters)));
    if (reported_.insert(text).second) context_.environment.log(LogLevel::warning, text);
  }
}

void Server::report(const std::string& text) {
  if (reported_.size() > max_reports_kept) reported_.clear();
  if (reported_.insert(text).second) context_.report(text);
}

}  // namespace covey::raft
