#include "protocols/failure/multicast_check.h"

#include <fmt/core.h>

namespace covey {

void MulticastCheck::install(std::shared_ptr<const IndexedView> view) {
  view_ = std::move(view);
  auto previous = std::exchange(senders_, {});
  for (const Member& member :
       std::span(view_->members()).first(view_->large() ? 1 : view_->size())) {
    if (member.id != environment_.self().id) senders_[member.id] = previous[member.id];
  }
}

void MulticastCheck::note_frame(MemberId from, bool multicast) {
  const auto sender = senders_.find(from);
  if (sender == senders_.end()) return;
  sender->second.of_all = {};
  if (multicast) sender->second.of_multicasts = {};
}

void MulticastCheck::tick() {
  affected_ = 0;
  for (auto& [member, silence] : senders_) {
    silence.of_all += timing_.tick();
    silence.of_multicasts += timing_.tick();
    if (silence.of_multicasts < 2 * timing_.timeout || silence.of_all > timing_.broken()) continue;
    ++affected_;
    if (!warning_.allow(environment_.now())) continue;
    environment_.log(
        LogLevel::warning,
        fmt::format("unicasts from {} arrive, but its multicasts do not, so they are repaired "
                    "one by one. Check IGMP snooping, ip_ttl and firewalls, or use TCP",
                    view_->find(member)->name));
  }
}

}  // namespace covey
