#include "sites.h"

#include <fmt/core.h>

#include "base/byte_order.h"
#include "stack/signals.h"

namespace covey::sim {
namespace {

Bytes numbered(std::uint64_t number, std::size_t size) {
  std::string text(size, '.');
  store_integer(text.data(), number);
  return Bytes(std::move(text));
}

Machine machine_at(char site, std::size_t place) {
  return static_cast<std::size_t>(site - 'a') * Sites::machines_per_site + place;
}

}  // namespace

Resident::Resident(Network& network, Machine on, std::string at, const std::string& stack,
                   const ResidentOptions& options)
    : machine(on),
      site(std::move(at)),
      timeline_(network.timeline()),
      host_(std::make_unique<SimulatedHost>(network, on)) {
  const std::string name = fmt::format("{}{}", site, on % Sites::machines_per_site);
  const auto log = [this, name](LogLevel level, std::string_view text) {
    timeline_.note(fmt::format("{} {}", name, text));
    if (level >= LogLevel::warning) warnings += text;
  };
  stack_ = std::make_unique<Stack>(*host_, resolve_stack(stack, all_layers()),
                                   StackIdentity{"sites", name, {}, log, options.level},
                                   static_cast<Application&>(*this));
  self = stack_->self();
  if (options.keeps_state) {
    replica = std::make_unique<Replica>(timeline_, [this](Event event) {
      if (running() && paused()) return false;
      if (running()) stack_->send(std::move(event));
      return true;
    });
    stack_->send(builtin_signal(KeepState{}));
  }
  stack_->send(Connect{});
}

void Resident::kill() {
  stack_.reset();
  host_.reset();
}

void Resident::leave() {
  blocked_ = true;
  view_size = 0;
  stack_->send(Leave{});
}

void Resident::pause(Duration duration) {
  if (host_->paused()) return;
  host_->pause();
  timeline_.after(duration, nullptr, [this] {
    if (running()) host_->resume();
  });
}

bool Resident::multicast(std::size_t size, bool unreliable) {
  if (!can_send()) return false;
  stack_->send(Batch{.unreliable = unreliable, .body = numbered(++sent, size)});
  return true;
}

bool Resident::change_state(bool this_site_only) {
  if (!can_send()) return false;
  const Bytes change = this_site_only ? Replica::change(self.name + "-local", ++local_changes_)
                                      : Replica::change(self.name, ++sent);
  stack_->send(Batch{.body = change, .this_site_only = this_site_only});
  return true;
}

bool Resident::send(MemberId to, const std::string& at) {
  if (!can_send() || !reaches(at)) return false;
  stack_->send(Batch{.remote = std::make_shared<Member>(Member{.id = to, .site = at}),
                     .body = numbered(++unicasts_, 100)});
  return true;
}

void Resident::deliver(Batch&& batch) {
  const bool to_all = batch.destination == everyone;
  if (replica) return replica->deliver(batch);
  if (Replica::is_change(batch)) return;
  Heard& heard = heard_[{batch.remote ? batch.remote->id : batch.origin, to_all}];
  const auto number = load_integer<std::uint64_t>(batch.body.data());
  if (number <= heard.last) FAIL_CHECK(self.name, " got ", number, " after ", heard.last);
  if (batch.remote) {
    last_sender = batch.remote->name + "@" + batch.remote->site;
    const std::size_t reported = losses[batch.remote->site];
    const bool gap = to_all && heard.count > 0 && number > heard.last + 1;
    if (gap && reported == heard.losses) FAIL_CHECK(self.name, " was not told of a gap");
    heard.losses = reported;
  }
  heard.last = number;
  ++heard.count;
}

void Resident::notify(Event&& event) {
  if (replica) replica->notify(event);
  if (replica && builtin_if<Fatal>(event) != nullptr) {
    failed = true;
    timeline_.after({}, nullptr, [this] { kill(); });
  }
  if (const auto* change = std::get_if<ViewChange>(&event))
    view_size = change->view->members.size();
  if (const auto* change = builtin_if<SitesChanged>(event)) site_events.push_back(change->sites);
  if (const auto* loss = builtin_if<SiteLoss>(event)) ++losses[loss->site];
  const auto* flow = std::get_if<Flow>(&event);
  if (flow != nullptr && flow->destination == everyone) blocked_ = flow->blocked;
  if (std::holds_alternative<Left>(event)) timeline_.after({}, nullptr, [this] { kill(); });
}

Sites::Sites(std::vector<std::string> bridges, std::uint64_t seed, std::string below)
    : timeline(seed), layers(std::move(below)), bridges_(std::move(bridges)) {
  for (const std::string& bridge : bridges_) {
    for (const char site : bridge) {
      if (names_.find(site) == std::string::npos) names_ += site;
    }
  }
  if (std::getenv("COVEY_TRACE") == nullptr) return;
  timeline.set_trace_sink([](std::string_view line) { fmt::print("{}\n", line); });
}

std::string Sites::stack_of(char site) const {
  std::string bridges;
  for (std::size_t i = 0; i < bridges_.size(); ++i) {
    if (bridges_[i].find(site) == std::string::npos) continue;
    std::string hosts;
    for (const char end : bridges_[i]) {
      for (std::size_t place = 0; place < machines_per_site; ++place) {
        hosts += address_of(machine_at(end, place), 7900 + i).to_string() + ",";
      }
    }
    bridges += fmt::format(
        "<bridge name='{}' "
        "config='TCP(bind_port={}):TCPPING(initial_hosts={};port_range=0):FD_SOCK'/>",
        bridges_[i], 7900 + i, hosts);
  }
  return fmt::format(
      "<config><UDP mcast_port='{0}'/><FD_SOCK/>{1}<relay.RELAY2 site='{2}' "
      "{3}><RelayConfiguration>"
      "<sites><site name='{2}'><bridges>{4}</bridges><forwards>{5}</forwards></site></sites>"
      "</RelayConfiguration></relay.RELAY2></config>",
      7000 + site, layers, site, relay_attributes, bridges,
      forwards.contains(site) ? forwards.at(site) : "");
}

void Sites::form(std::size_t size) {
  for (std::size_t place = residents_.size() / names_.size(); place < size; ++place) {
    for (const char site : names_) start(site, place);
    run_for(1s);
  }
  await_all_sites(10s);
  run_for(1s);
}

Resident& Sites::start(char site, std::size_t place) {
  return residents_.emplace_back(network, machine_at(site, place), std::string(1, site),
                                 stack_of(site), options);
}

Resident& Sites::at(char site, std::size_t place) {
  return *std::find_if(residents_.rbegin(), residents_.rend(), [&](const Resident& resident) {
    return resident.machine == machine_at(site, place);
  });
}

std::vector<Resident*> Sites::live() {
  std::vector<Resident*> found;
  for (Resident& resident : residents_) {
    if (resident.running()) found.push_back(&resident);
  }
  return found;
}

void Sites::cut(char one, char other) {
  for (std::size_t i = 0; i < machines_per_site; ++i) {
    for (std::size_t j = 0; j < machines_per_site; ++j) {
      network.partition({machine_at(one, i)}, {machine_at(other, j)});
    }
  }
}

Duration Sites::await(Duration limit, const std::function<bool()>& condition) {
  Duration waited{};
  for (; !condition(); waited += 10ms) {
    REQUIRE(waited < limit);
    run_for(10ms);
  }
  return waited;
}

void Sites::await_all_sites(Duration limit) {
  await(limit, [&] {
    return std::ranges::all_of(live(),
                               [&](Resident* one) { return one->sites().size() == names_.size(); });
  });
}

void Sites::exchange() {
  for (Resident* sender : live()) await(20s, [&] { return sender->multicast(); });
  for (Resident* sender : live()) {
    for (Resident* receiver : live()) {
      INFO(sender->self.name, " to ", receiver->self.name);
      await(20s, [&] { return receiver->has_last_of(*sender); });
    }
  }
}

}  // namespace covey::sim
