#include "cluster/roster.h"

#include <algorithm>
#include <utility>

namespace covey::cluster {
namespace {

std::string_view holder_of(const Member& member) {
  const auto found = member.metadata.find(holder_key);
  return found == member.metadata.end() ? std::string_view() : found->second;
}

}  // namespace

bool is_node(const Member& member) {
  return member.site.empty() && member.metadata.contains(distribution_host_key);
}

Roster::Roster(std::string own_holder, bool shared_store)
    : own_holder_(std::move(own_holder)), shared_store_(shared_store) {}

bool Roster::admit(const std::vector<std::string>& holders, const std::vector<const View*>& views) {
  const bool news = std::ranges::any_of(
      holders, [&](const std::string& one) { return !admitted_.contains(one); });
  if (!news) return false;
  std::set<std::string, std::less<>> admitted(holders.begin(), holders.end());
  for (const View* view : views) {
    for (const Member& member : view->members) {
      if (is_peer(member)) admitted.emplace(holder_of(member));
    }
  }
  admitted_ = std::move(admitted);
  return true;
}

bool Roster::is_peer(const Member& member) const {
  if (!is_node(member)) return false;
  const std::string_view holder = holder_of(member);
  if (holder.empty()) return false;
  return !shared_store_ || holder == own_holder_ || admitted_.contains(holder);
}

const Member* Roster::find(const View& view, const std::string& name) const {
  const auto found = std::find_if(view.members.rbegin(), view.members.rend(),
                                  [&](const Member& m) { return m.name == name && is_peer(m); });
  return found == view.members.rend() ? nullptr : &*found;
}

std::vector<std::string> Roster::names(const View& view) const {
  std::vector<std::string> found;
  for (const Member& member : view.members) {
    if (find(view, member.name) == &member) found.push_back(member.name);
  }
  return found;
}

}  // namespace covey::cluster
