#include "consensus/repair.h"

#include <fmt/core.h>

#include "config/text.h"
#include "consensus/log_file.h"
#include "consensus/voters.h"
#include "covey/error.h"

namespace covey::raft {
namespace {

/// More entries than any log can have missed, so that tokens rise beyond those that were lost.
constexpr std::uint64_t recovery_jump = 1'000'000'000'000;

LogContents load_existing(LogFile& file) {
  auto contents = file.load();
  if (!contents || contents->head.snapshot().index() == 0) {
    throw Error(file.location() + " holds no history");
  }
  return std::move(*contents);
}

const wire::Voters& latest_voters(const wire::LogHead& head) {
  const wire::Voters* voters = &head.snapshot().voters();
  for (const wire::Entry& entry : head.update().entries()) {
    if (entry.has_voters()) voters = &entry.voters();
  }
  return *voters;
}

std::string description_of(const wire::LogHead& head) {
  const auto& entries = head.update().entries();
  return fmt::format(
      "the log of {} in the cluster {} ends in term {} at entry {}; the voters are {}", head.name(),
      head.group(), entries.empty() ? head.snapshot().term() : entries.rbegin()->term(),
      head.snapshot().index() + entries.size(), config::join(names_of(latest_voters(head))));
}

}  // namespace

std::string describe_log(std::shared_ptr<Disk> disk) {
  LogFile file(std::move(disk));
  const LogContents contents = load_existing(file);
  return description_of(contents.head) + (contents.copied ? "; it is a copy" : "");
}

std::string accept_copy(std::shared_ptr<Disk> disk) {
  LogFile file(std::move(disk));
  const LogContents contents = load_existing(file);
  if (contents.head.update().state().went_back()) {
    throw Error(fmt::format("the log in {} is known to be out of date", file.location()));
  }
  file.rewrite(contents.head, contents.snapshot.view());
  return description_of(contents.head);
}

std::string recover_from(std::shared_ptr<Disk> disk, std::uint64_t random) {
  LogFile file(std::move(disk));
  LogContents contents = load_existing(file);
  wire::LogHead& head = contents.head;
  wire::VoterState& state = *head.mutable_update()->mutable_state();
  state.set_cluster(random | 1);
  state.set_log(random | 1);
  state.set_term(state.term() + 1);
  state.clear_vote();
  state.clear_went_back();

  wire::Voters voters = latest_voters(head);
  voters.set_revision_offset(voters.revision_offset() + recovery_jump);
  if (find_voter(voters, head.name()) == nullptr) voters.add_list()->set_name(head.name());
  for (wire::Voter& voter : *voters.mutable_list()) {
    voter.set_log(voter.name() == head.name() ? state.log() : 0);
  }
  wire::Entry& entry = *head.mutable_update()->add_entries();
  entry.set_term(state.term());
  *entry.mutable_voters() = std::move(voters);
  file.rewrite(head, contents.snapshot.view());
  return description_of(head);
}

}  // namespace covey::raft
