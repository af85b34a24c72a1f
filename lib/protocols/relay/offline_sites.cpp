#include "protocols/relay/offline_sites.h"

#include <algorithm>

#include "protocols/relay/site_file.h"

namespace covey::relay {

void OfflineSites::set(const std::string& site, bool offline) {
  if (!states_.contains(site) && states_.size() == max_sites) return;
  std::uint64_t& state = states_[site];
  state = (state / 2 + 1) * 2 + (offline ? 1 : 0);
}

bool OfflineSites::merge(const Label& label) {
  bool changed = false;
  for (const Label::Switch& told : label.switches()) {
    if (!states_.contains(told.site()) && states_.size() == max_sites) continue;
    std::uint64_t& state = states_[told.site()];
    changed |= told.state() > state;
    state = std::max(state, told.state());
  }
  return changed;
}

bool OfflineSites::has_later_than(const Label& label) const {
  return std::ranges::any_of(states_, [&](const auto& own) {
    const auto told = std::ranges::find(label.switches(), own.first, &Label::Switch::site);
    return told == label.switches().end() || told->state() < own.second;
  });
}

void OfflineSites::write(Label& label) const {
  label.clear_switches();
  for (const auto& [site, state] : states_) {
    Label::Switch& told = *label.add_switches();
    told.set_site(site);
    told.set_state(state);
  }
}

bool OfflineSites::contains(const std::string& site) const {
  const auto found = states_.find(site);
  return found != states_.end() && found->second % 2 == 1;
}

std::vector<std::string> OfflineSites::list() const {
  Label label;
  write(label);
  return offline_in(label);
}

std::vector<std::string> offline_in(const Label& routes) {
  std::vector<std::string> sites;
  for (const Label::Switch& told : routes.switches()) {
    if (told.state() % 2 == 1) sites.push_back(told.site());
  }
  return sites;
}

}  // namespace covey::relay
