#include "protocols/relay/bridge_router.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "config/text.h"
#include "config/written_stack.h"
#include "covey/error.h"
#include "protocols/control.h"

namespace covey::relay {
namespace {

bool is_encrypted(const ResolvedStack& stack) {
  const ResolvedLayer& transport = stack.layers.front();
  if (stack.find(Rank::encrypt) != nullptr) return true;
  if (transport.type->name != "TCP" && transport.type->name != "TUNNEL") return false;
  const Attributes& attributes = transport.attributes;
  return attributes.written("tls.enabled") ? attributes.boolean("tls.enabled")
                                           : !attributes.text("tls.keystore_path").empty();
}

/// A file is looked for beside the text that names it, and then in the working directory.
ResolvedStack resolve_bridge(const SiteEntry::Bridge& bridge, const std::filesystem::path& folder,
                             const ResolvedStack& own) {
  std::error_code error;
  const std::filesystem::path beside = folder / bridge.stack;
  try {
    const bool found = is_regular_file(config::split_selector(beside).file, error);
    ResolvedStack stack =
        resolve_stack(found ? beside.string() : bridge.stack, own.registry, own.variables);
    if (stack.find(Rank::relay) != nullptr) throw ConfigError("a bridge cannot have RELAY2 itself");
    return stack;
  } catch (const ConfigError& fault) {
    throw ConfigError(fmt::format("RELAY2: bridge {}: {}", bridge.cluster, fault.what()));
  }
}

}  // namespace

BridgeRouter::BridgeRouter(StackEnvironment& environment, const Attributes& attributes,
                           Handlers handlers)
    : environment_(environment),
      handlers_(std::move(handlers)),
      takeover_time_(3 * attributes.duration("site_down_timeout")) {
  own_.set_kind(Label::ROUTES);
  own_.set_from(on_wire(environment.self().id));
  own_.set_from_site(attributes.text("site"));

  const ResolvedStack& own = environment.resolved();
  const std::string& sites = attributes.text("config");
  const bool nested = sites.starts_with('<');
  entry_ = read_site_entry(nested ? sites : config::read_text_file(sites, config::max_stack_bytes),
                           nested ? "RELAY2's sites" : sites, own_.from_site(), own.variables);
  const std::filesystem::path folder =
      nested ? std::filesystem::path(own.folder) : std::filesystem::path(sites).parent_path();

  for (const SiteEntry::Bridge& bridge : entry_.bridges) {
    ResolvedStack stack = resolve_bridge(bridge, folder, own);
    if (is_encrypted(own) && !is_encrypted(stack)) {
      environment.log(LogLevel::warning,
                      fmt::format("this site is encrypted, but bridge {} is not: give its stack "
                                  "ENCRYPT or TLS too",
                                  bridge.cluster));
    }
    const std::size_t index = bridges_.size();
    bridges_.emplace_back(environment, bridge.cluster, std::move(stack),
                          Bridge::Handlers{[this, index](MemberId from, Packet&& packet) {
                                             receive({index, from}, std::move(packet));
                                           },
                                           [this, index] { on_bridge_change(index); }});
  }
}

void BridgeRouter::open(std::uint64_t view_number, const OfflineSites& offline) {
  offline.write(own_);
  own_.set_sequence(view_number);
  for (Bridge& bridge : bridges_) bridge.want(true);
  reroute(true);
}

void BridgeRouter::close() {
  offers_.clear();
  routes_.clear();
  for (Bridge& bridge : bridges_) bridge.want(false);
}

bool BridgeRouter::is_closed() const {
  return std::ranges::none_of(bridges_, &Bridge::is_open);
}

void BridgeRouter::send(const Packet& packet) {
  if (packet.label.hops() >= max_hops) return;
  std::map<Neighbour, std::vector<const Label::Target*>> ways;
  for (const Label::Target& target : packet.label.targets()) {
    const auto route = routes_.find(target.site());
    if (route != routes_.end()) ways[route->second.next].push_back(&target);
  }
  for (const auto& [next, targets] : ways) {
    Packet copy = packet;
    copy.label.set_hops(packet.label.hops() + 1);
    copy.label.clear_targets();
    for (const Label::Target* target : targets) *copy.label.add_targets() = *target;
    if (copy.label.kind() == Label::DATA) ++crossed_;
    bridges_[next.bridge].send(next.member, std::move(copy));
  }
}

void BridgeRouter::receive(const Neighbour& from, Packet&& packet) {
  Label& label = packet.label;
  if (label.kind() == Label::ROUTES) {
    if (label.from_site() == own_.from_site() && !offers_.contains(from)) {
      second_master_timer_.start(takeover_time_);
    }
    offers_[from] = std::move(label);
    return reroute(false);
  }
  if (label.from_site() == own_.from_site()) return;
  send(packet);
  const auto here = std::ranges::find(label.targets(), own_.from_site(), &Label::Target::site);
  if (here == label.targets().end()) return;
  label.mutable_targets()->SwapElements(0, static_cast<int>(here - label.targets().begin()));
  label.mutable_targets()->DeleteSubrange(1, label.targets_size() - 1);
  handlers_.arrive(std::move(packet));
}

void BridgeRouter::warn_of_second_master() {
  const auto own_site = [&](const auto& offer) {
    return offer.second.from_site() == own_.from_site();
  };
  if (std::ranges::none_of(offers_, own_site)) return;
  second_masters_(
      "a second master of site {} is on the bridge, and only one of the two reaches other sites; "
      "either this site is split, or another was given the same name",
      own_.from_site());
}

void BridgeRouter::on_bridge_change(std::size_t bridge) {
  const View* view = bridges_[bridge].view();
  std::erase_if(offers_, [&](const auto& offer) {
    return offer.first.bridge == bridge && (view == nullptr || !view->contains(offer.first.member));
  });
  // A neighbour may have dropped this member, and its routes, without this member's noticing.
  reroute(true);
}

void BridgeRouter::reroute(bool announce) {
  Routes routes = choose_routes(own_, offers_, entry_);
  if (routes == routes_ && !announce) return;
  routes_ = std::move(routes);
  const Label label = announcement();
  for (Bridge& bridge : bridges_) bridge.send_to_each({label});
  handlers_.changed();
}

Label BridgeRouter::announcement() const {
  Label label = own_;
  for (const auto& [site, route] : routes_) {
    Label::Route& entry = *label.add_routes();
    entry.set_site(site);
    entry.set_master(on_wire(route.master));
    for (const std::string& between : route.via) entry.add_via(between);
    for (const std::string& offline : route.offline) entry.add_offline(offline);
  }
  return label;
}

}  // namespace covey::relay
