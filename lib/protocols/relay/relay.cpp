#include "protocols/relay/relay.h"

#include <fmt/core.h>

#include "covey/error.h"
#include "protocols/relay/relay_protocol.h"
#include "stack/registry.h"
#include "stack/signals.h"

namespace covey::relay {

Relay::Relay(Environment& environment, const Attributes& attributes)
    : ControlProtocol(environment),
      attributes_(attributes),
      sites_(environment, attributes.duration("site_down_timeout"),
             std::bind_front(&Relay::on_sites, this)),
      outgoing_(environment, site_, std::bind_front(&Relay::send_out, this)),
      incoming_(
          environment, site_,
          {[this](Packet&& packet) { pushes_.deliver(std::move(packet.batch), packet.label); },
           std::bind_front(&Relay::send_out, this), std::bind_front(&Relay::on_gap, this)}),
      router_(stack(), attributes,
              {[this](Packet&& packet) {
                 if (distributor_) distributor_->arrive(std::move(packet));
               },
               [this] { on_crossing_change(); }}),
      pushes_({stack(), site_, attributes.size("max_push_bytes"), sites_, offline_, outgoing_,
               incoming_, std::bind_front(&Relay::send_in_site, this),
               std::bind_front(&Relay::report_loss, this)}) {}

void Relay::handle_down(Batch&& batch) {
  const auto remote = std::exchange(batch.remote, nullptr);
  if (remote && remote->site == site_) {
    if (remote->id == everyone) addressed_masters_[site_] = master_;
    batch.destination = remote->id != everyone ? remote->id : master_;
    return env().pass_down(std::move(batch));
  }
  if (remote) {
    // The master's id is filled in now, so that the message is not sent again to its successor.
    const MemberId master = sites_.master_of(remote->site);
    if (master == everyone) return report_loss(remote->site);
    if (remote->id == everyone) addressed_masters_[remote->site] = master;
    outgoing_.unicast(remote->id != everyone ? remote->id : master, remote->site, std::move(batch));
  } else if (batch.destination == everyone && relay_multicasts_ && !batch.this_site_only) {
    multicast(std::move(batch));
  } else {
    env().pass_down(std::move(batch));
  }
  settle();
}

void Relay::multicast(Batch&& batch) {
  while (!wait_for_sites_ && outgoing_.multicast_bytes() >= window_) {
    for (const std::string& site : outgoing_.skip_slowest_sites()) {
      overruns_("site {} is window_bytes behind, and misses multicasts until it has caught up",
                site);
      report_loss(site);
    }
  }
  outgoing_.multicast(std::move(batch));
}

/// A stream's probes and repairs take the same way as its data, so that they keep their order.
void Relay::send_out(Packet&& packet) {
  const Label& label = packet.label;
  if (label.targets().empty()) return env().pass_down(std::move(packet.batch));
  if (distributor_) router_.send(packet);
  const bool for_own_site = label.to() == 0 && label.kind() == Label::DATA && !label.again();
  if (!for_own_site && distributor_) return;
  if (!for_own_site) packet.batch.no_loopback = true;
  const MemberId to = label.to() == 0 ? everyone : master_;
  send_in_site(to, std::move(packet));
}

void Relay::send_in_site(MemberId to, Packet&& packet) {
  packet.batch.destination = to;
  if (to != everyone) packet.batch.no_loopback = false;
  push_header(packet.batch, packet.label.SerializeAsString());
  env().pass_down(std::move(packet.batch));
}

void Relay::handle_up(Batch&& batch) {
  const auto header = pop_header(batch);
  if (!header) return pushes_.deliver(std::move(batch));
  Packet packet{.batch = std::move(batch)};
  Label& label = packet.label;
  if (!parse(*header, label)) return;
  if (!is_valid(label)) return count_malformed();

  if (label.kind() == Label::PUSH) {
    pushes_.deliver(std::move(packet.batch), label);
  } else if (label.targets().empty()) {
    receive_control(packet.batch.origin, label);
  } else if (label.hops() == 0) {
    receive_outbound(std::move(packet));
  } else if (label.kind() == Label::DATA || label.kind() == Label::PROBE) {
    incoming_.receive(std::move(packet));
  } else {
    receive_answer(label);
  }
  settle();
}

void Relay::receive_answer(const Label& label) {
  if (outgoing_.on_answer(label)) report_loss(label.from_site());
  if (label.kind() == Label::GONE) report_gone(MemberId{label.from()}, label.from_site());
  pushes_.on_answer(label);
}

void Relay::on_gap(const std::string& site) {
  report_loss(site);
  pushes_.on_gap(site);
}

void Relay::check_remote(const CheckRemoteMember& check) {
  const MemberId member = check.member != everyone ? check.member : addressed_masters_[check.site];
  if (member == everyone || !view_) return;
  if (check.site != site_) return outgoing_.probe_member(member, check.site);
  if (!view_->contains(member)) report_gone(member, site_);
}

void Relay::report_gone(MemberId member, const std::string& site) {
  env().pass_up(builtin_signal(RemoteMemberGone{member, site}));
  const auto master = addressed_masters_.find(site);
  if (master == addressed_masters_.end() || master->second != member) return;
  addressed_masters_.erase(master);
  env().pass_up(builtin_signal(RemoteMemberGone{everyone, site}));
}

void Relay::receive_outbound(Packet&& packet) {
  const Label& label = packet.label;
  if (distributor_ && packet.batch.origin != self_id()) router_.send(packet);
  if (label.to() != 0 || label.kind() != Label::DATA || label.again()) return;
  if (incoming_.admit_local(label)) return pushes_.deliver(std::move(packet.batch), label);
  env().pass_up(builtin_signal(CoveredByState{std::move(packet.batch)}));
}

void Relay::receive_control(MemberId from, Label& label) {
  if (label.from_site() != site_) {
    misplaced_(
        "this member has site={}, but its group's master has site={}; give each site a "
        "group of its own",
        site_, label.from_site());
    label.clear_routes();
    label.clear_switches();
  }
  if (offline_.merge(label)) on_switches_changed();
  if (label.kind() == Label::SWITCHES) heard_switches_ = true;
  if (label.kind() == Label::ROUTES) {
    heard_switches_ = true;
    if (offline_.has_later_than(label)) send_switches(from);
    take_routes(label);
  }
  if (label.kind() == Label::MARKED && distributor_)
    distributor_->on_marked(from, label.sequence());
  if (label.kind() != Label::MARK) return;
  label.set_kind(Label::MARKED);
  send_in_site(from, {std::move(label)});
}

void Relay::notify_up(Event&& event) {
  const auto* flow = std::get_if<Flow>(&event);
  if (flow != nullptr && flow->destination == everyone) {
    blocked_below_ = flow->blocked;
    return settle();
  }
  if (pushes_.notify_up(event)) return;
  const auto* change = std::get_if<ViewChange>(&event);
  const auto view = change != nullptr ? change->view : nullptr;
  // Whoever sees the first view may name a site at once.
  if (view && !view_) report_switches();
  env().pass_up(std::move(event));
  if (!view) return;
  if (!std::exchange(view_, view)) report_sites();
  install(*view);
  pushes_.install(view);
  settle();
}

void Relay::report_loss(const std::string& site) {
  losses_("messages to or from site {} may have been lost", site);
  env().pass_up(builtin_signal(SiteLoss{site}));
}

/// Does all that the last input has made possible.
void Relay::settle() {
  settle_switches();
  pushes_.settle();
  // A newcomer's first multicasts wait until it knows which sites they are for.
  const bool blocked = blocked_below_ || (view_ && !sites_.informed());
  report_flow(everyone, blocked || (wait_for_sites_ && outgoing_.multicast_bytes() >= window_));
  report_flow(other_sites, blocked || outgoing_.unicast_bytes() >= window_);
  const bool drained = outgoing_.kept_bytes() == 0 && early_switches_.empty();
  if (phase_ == Phase::draining && drained) return close_bridges();
  if (phase_ != Phase::closing_bridges || !router_.is_closed()) return;
  phase_ = Phase::leaving;
  env().pass_down(leave_);
}

void Relay::report_flow(MemberId destination, bool blocked) {
  const bool changed =
      blocked ? blocked_.insert(destination).second : blocked_.erase(destination) > 0;
  if (changed) env().pass_up(Flow{destination, blocked});
}

void Relay::notify_down(Event&& event) {
  if (const auto* change = signal_if<SwitchSite>(event)) {
    return switch_site(*change);
  }
  if (const auto* check = builtin_if<CheckRemoteMember>(event)) return check_remote(*check);
  if (pushes_.notify_down(event)) return;
  if (!std::holds_alternative<Leave>(event)) return env().pass_down(std::move(event));
  if (phase_ != Phase::member) return;
  phase_ = Phase::draining;
  pushes_.leave();
  leave_ = std::get<Leave>(event);
  leave_timer_.start(time_to_drain(leave_, attributes_, env().now()));
  settle();
}

void Relay::close_bridges() {
  leave_timer_.stop();
  phase_ = Phase::closing_bridges;
  // This member is leaving, so no later message of its own will reveal the gap to the far site.
  std::string waiting;
  for (const std::string& site : sites_.sites()) {
    if (!outgoing_.awaits(site)) continue;
    report_loss(site);
    waiting += (waiting.empty() ? "site " : ", site ") + site;
  }
  if (!waiting.empty()) env().pass_up(builtin_signal(Undelivered{outgoing_.kept_bytes(), waiting}));
  for (const auto& [site, offline] : early_switches_) {
    env().log(LogLevel::error, fmt::format("site {} was not switched {}: the master did not answer",
                                           site, offline ? "offline" : "online"));
  }
  incoming_.flush();
  distributor_.reset();
  router_.close();
  settle();
}

namespace {

void validate_relay(const Attributes& attributes) {
  const std::string& site = attributes.text("site");
  if (site.size() > max_site_name_bytes) {
    throw ConfigError(fmt::format("site has over {} bytes", max_site_name_bytes));
  }
  const std::string& sites = attributes.text("config");
  if (sites.starts_with('<')) read_site_entry(sites, "its sites", site, {});
}

}  // namespace
}  // namespace covey::relay

covey::LayerType covey::relay_layer() {
  using enum AttributeType;
  return {
      .name = "RELAY2",
      .summary = "Joins the groups of several sites through bridges between their masters",
      .rank = Rank::relay,
      .attributes =
          {{.name = "site", .help = "This member's site", .required = true},
           {.name = "config",
            .help = "The site file; in XML, the RelayConfiguration may be nested instead",
            .required = true},
           {"can_become_site_master", boolean, "true",
            "If false, this member is the master only where no other is willing"},
           {"relay_multicasts", boolean, "true",
            "If false, this member's multicasts stay in its site"},
           {"site_down_timeout", duration, "3s",
            "How long a site may be out of reach, as when its master changes, before it is down"},
           {"window_bytes", size, "64M",
            "The most that other sites have yet to acknowledge of this member's multicasts, and "
            "likewise of its unicasts",
            1e4},
           {"wait_for_sites", boolean, "false",
            "If true, multicasts wait for a site that is window_bytes behind. If false, it misses "
            "them"},
           {"max_push_bytes", size, "1G",
            "The largest state that this member pushes to another site or takes from one, and the "
            "most multicasts that it keeps meanwhile",
            1e4},
           {"leave_timeout", duration, "5s",
            "If written, the least that a leaver waits for those acknowledgements"}},
      .create = create_layer<relay::Relay>,
      .validate = relay::validate_relay,
      .wire_use = [](const Attributes& attributes) {
        return WireUse{.settings = "site=" + attributes.text("site")};
      }};
}
