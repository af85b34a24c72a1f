#include "member/sidecar_operations.h"

#include <fmt/core.h>

#include "config/text.h"
#include "member/addresses.h"
#include "member/output.h"

namespace covey::tool {
namespace {

using SidecarJson = SidecarCommand::Json;

const char* meaning_of(Status status) {
  switch (status) {
    case Status::not_member:
      return "the addressee is not in the view, or left it without replying";
    case Status::too_large:
      return "it is over the size limit";
    case Status::closed:
      return "the member has left the group";
    case Status::timed_out:
      return "no reply came in time, though the request may have arrived";
    default:
      return "nothing was sent, as the receivers had no room in time";
  }
}

void report_failure(const SidecarCommand& command, Status status, const char* text = nullptr) {
  if (status == Status::ok) return;
  write_output(error_line(command.id(), command.line(), to_string(status),
                          text != nullptr ? text : meaning_of(status)));
}

void report_result(const SidecarCommand& command, Status status, const char* text = nullptr) {
  report_failure(command, status, text);
  if (status == Status::ok && !command.id().is_null()) {
    write_output(event_line({{"event", "done"}, {"id", command.id()}}));
  }
}

Await await_named(const std::string& name) {
  if (name == "first") return Await::first;
  if (name == "majority") return Await::majority;
  if (name == "all") return Await::all;
  throw Error(R"("await" must be all, majority or first)");
}

/// A member that has left the view is known only by its address.
std::string name_in(const View& view, MemberId id) {
  const Member* member = view.find(id);
  return member != nullptr ? member->name : address_text(id);
}

SidecarJson describe_replies(const SidecarJson& id, const Replies& outcome, const View& asked) {
  SidecarJson event{{"event", "replies"}, {"id", id}, {"status", to_string(outcome.status)}};
  for (const char* list : {"replies", "departed", "silent"}) event[list] = SidecarJson::array();
  for (const Reply& reply : outcome.replies) {
    SidecarJson one{{"from", name_in(asked, reply.from)}, {"address", address_text(reply.from)}};
    set_event_data(one, reply.data);
    event["replies"].push_back(std::move(one));
  }
  for (const MemberId member : outcome.departed)
    event["departed"].push_back(name_in(asked, member));
  for (const MemberId member : outcome.silent) event["silent"].push_back(name_in(asked, member));
  return event;
}

}  // namespace

std::string error_line(const SidecarJson& id, std::uint64_t line, std::string_view status,
                       std::string_view text) {
  SidecarJson event{{"event", "error"}, {"line", line}, {"status", status}, {"text", text}};
  if (!id.is_null()) event["id"] = id;
  return event_line(event);
}

Status OpenCommands::open(const SidecarCommand& command, const std::function<Status()>& begin) {
  std::unique_lock lock(mutex_);
  ids_by_line_.emplace(command.line(), command.id());
  lock.unlock();
  try {
    const Status status = begin();
    if (status != Status::ok) end(command.line());
    return status;
  } catch (...) {
    end(command.line());
    throw;
  }
}

bool OpenCommands::end(std::uint64_t line) {
  const std::lock_guard lock(mutex_);
  return ids_by_line_.erase(line) > 0;
}

void OpenCommands::fail_all() {
  std::unique_lock lock(mutex_);
  const auto unanswered = std::exchange(ids_by_line_, {});
  lock.unlock();
  for (const auto& [line, id] : unanswered) {
    write_output(error_line(id, line, to_string(Status::closed),
                            "the member left before the result came, which is now unknown"));
  }
}

void SidecarOperations::perform(SidecarCommand& command) {
  using Self = SidecarOperations;
  static const std::map<std::string, void (Self::*)(SidecarCommand&)> operations{
      {"multicast", &Self::send},
      {"send", &Self::send},
      {"request", &Self::request},
      {"request_group", &Self::request_group},
      {"reply", &Self::reply},
      {"leadership", &Self::leadership},
      {"resign", &Self::resign},
      {"set_eligible", &Self::set_eligible},
      {"set_metadata", &Self::set_metadata},
      {"take_site_offline", &Self::switch_site},
      {"bring_site_online", &Self::switch_site},
      {"push_state", &Self::push_state},
      {"leave", &Self::leave}};
  if (const auto found = operations.find(command.op()); found != operations.end()) {
    return (this->*found->second)(command);
  }
  std::string known;
  for (const auto& [name, operation] : operations) known += name + ", ";
  throw Error(fmt::format("there is no op '{}'; there are {}and state",
                          config::excerpt(command.op()), known));
}

void SidecarOperations::send(SidecarCommand& command) {
  const bool to_all = command.op() == "multicast";
  const std::string to = to_all ? "" : command.text("to");
  const std::string data = command.data();
  const SendOptions options{Duration::max(), command.flag("unreliable"),
                            to_all && command.flag("no_loopback"),
                            to_all && command.flag("this_site_only")};
  command.finish();
  const Address address = to_all ? Address(everyone) : find_address(*channel_.view(), to);
  report_result(command, channel_.send(address, data, options));
}

Status SidecarOperations::when_there_is_room(Duration timeout,
                                             const std::function<Status(Duration)>& call) const {
  const TimePoint deadline = Clock::now() + timeout;
  Status status = call(timeout);
  while (status == Status::full && !stop_.wait_for(std::chrono::milliseconds(1)) &&
         Clock::now() < deadline) {
    status = call(deadline - Clock::now());
  }
  return status;
}

void SidecarOperations::request(SidecarCommand& command) {
  const std::string to = command.text("to");
  const std::string data = command.data();
  const Duration timeout = command.timeout();
  command.finish();
  const auto view = channel_.view();
  const Address address = find_address(*view, to);
  const auto done = [&lines = lines_, &open = open_, id = command.id(), line = command.line(),
                     from = address.site.empty() ? name_in(*view, address.member)
                                                 : to](const Reply& reply) {
    if (!open.end(line)) return;
    SidecarJson event{{"event", "reply"}, {"id", id}, {"from", from}};
    set_event_data(event, reply.data);
    lines.text() += reply.status == Status::ok
                        ? event_line(event)
                        : error_line(id, line, to_string(reply.status), meaning_of(reply.status));
  };
  const auto ask = [&](Duration left) { return channel_.request(address, data, left, done); };
  report_failure(command, open_.open(command, [&] { return when_there_is_room(timeout, ask); }));
}

void SidecarOperations::request_group(SidecarCommand& command) {
  const std::string data = command.data();
  const GroupRequest options{await_named(command.text("await", "all")), command.timeout(),
                             command.flag("no_loopback")};
  command.finish();
  const auto done = [&lines = lines_, &open = open_, id = command.id(), line = command.line(),
                     view = channel_.view()](const Replies& outcome) {
    if (open.end(line)) lines.text() += event_line(describe_replies(id, outcome, *view));
  };
  const auto ask = [&](Duration left) {
    return channel_.request_group(data, {options.await, left, options.no_loopback}, done);
  };
  const Status status =
      open_.open(command, [&] { return when_there_is_room(options.timeout, ask); });
  report_failure(command, status,
                 status == Status::not_member ? "too few members are in the view" : nullptr);
}

void SidecarOperations::reply(SidecarCommand& command) {
  const ReplyTo to = parse_reply_token(command.text("reply_to"));
  const std::string data = command.data();
  command.finish();
  report_result(command, when_there_is_room(std::chrono::hours(24), [&](Duration /*left*/) {
                  return channel_.reply(to, data);
                }));
}

void SidecarOperations::leadership(SidecarCommand& command) {
  command.finish();
  const auto [leader, leading, term] = channel_.leadership();
  SidecarJson event{
      {"event", "leadership"}, {"id", command.id()}, {"leader", nullptr}, {"leading", leading}};
  if (leader != MemberId{}) {
    event["leader"] = name_in(*channel_.view(), leader);
    event["address"] = address_text(leader);
  }
  if (leading) event["term"] = term;
  write_output(event_line(event));
}

void SidecarOperations::resign(SidecarCommand& command) {
  command.finish();
  const Status status = channel_.resign();
  report_result(command, status,
                status == Status::not_member ? "no other member can take over the lead" : nullptr);
}

void SidecarOperations::set_eligible(SidecarCommand& command) {
  const bool eligible = command.flag("eligible", std::nullopt);
  command.finish();
  report_result(command, channel_.set_eligible(eligible));
}

void SidecarOperations::set_metadata(SidecarCommand& command) {
  Metadata metadata = command.metadata();
  command.finish();
  report_result(command, channel_.set_metadata(std::move(metadata)));
}

void SidecarOperations::switch_site(SidecarCommand& command) {
  const std::string site = command.text("site");
  command.finish();
  const Status status = command.op() == "take_site_offline" ? channel_.take_site_offline(site)
                                                            : channel_.bring_site_online(site);
  report_result(command, status, status == Status::not_member ? "no such site is known" : nullptr);
}

void SidecarOperations::push_state(SidecarCommand& command) {
  const std::string site = command.text("site");
  const Duration timeout = command.timeout(600'000);
  command.finish();
  const auto done = [&lines = lines_, &open = open_, site, id = command.id(),
                     line = command.line()](const std::string& failure) {
    if (!open.end(line)) return;
    lines.text() += failure.empty()
                        ? event_line({{"event", "state_pushed"}, {"id", id}, {"site", site}})
                        : error_line(id, line, "failed", failure);
  };
  open_.open(command, [&] {
    channel_.push_state(site, timeout, done);
    return Status::ok;
  });
}

void SidecarOperations::leave(SidecarCommand& command) {
  command.finish();
  report_result(command, Status::ok);
  left_ = true;
  stop_.request();
}

}  // namespace covey::tool
