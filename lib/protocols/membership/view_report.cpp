#include "protocols/membership/view_report.h"

#include <fmt/core.h>

namespace covey {
namespace {

constexpr std::size_t max_names_logged = 12;

template <typename Item, typename Name>
std::string list_names(const std::vector<Item>& items, Name name) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i == max_names_logged) return text + fmt::format(" and {} more", items.size() - i);
    text += (i == 0 ? "" : ", ") + name(items[i]);
  }
  return text;
}

}  // namespace

std::string describe_view(const View& view) {
  std::string text = fmt::format("view {} [{}]", view.id.number,
                                 list_names(view.members, [](const Member& m) { return m.name; }));
  if (!view.subgroups.empty()) text += fmt::format("; merged {} subgroups", view.subgroups.size());
  if (!view.joined.empty() && view.joined.size() < view.members.size()) {
    text +=
        "; joined: " + list_names(view.joined, [&](MemberId id) { return view.find(id)->name; });
  }
  if (!view.changed.empty()) {
    text +=
        "; changed: " + list_names(view.changed, [&](MemberId id) { return view.find(id)->name; });
  }
  if (!view.departed.empty()) {
    text += "; removed: " + list_names(view.departed, [](const Departure& departure) {
              return fmt::format("{} ({})", departure.member.name, to_string(departure.reason));
            });
  }
  return text;
}

}  // namespace covey
