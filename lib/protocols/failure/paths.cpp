#include "protocols/failure/paths.h"

#include <numeric>

namespace covey {
namespace {

/// Only the receiving end knows whether a link works. If it has not reported, the link is assumed
/// to behave alike in both directions.
bool link_works(const LinkReports& reports, std::size_t from, std::size_t to) {
  if (reports[to] != nullptr) return !has_member_bit(*reports[to], from);
  return reports[from] != nullptr && !has_member_bit(*reports[from], to);
}

}  // namespace

void set_member_bit(MemberBits& bits, std::size_t member) {
  if (bits.size() <= member / 8) bits.resize(member / 8 + 1);
  bits[member / 8] = static_cast<char>(bits[member / 8] | 1 << member % 8);
}

bool has_member_bit(const MemberBits& bits, std::size_t member) {
  return member / 8 < bits.size() && (bits[member / 8] >> member % 8 & 1) != 0;
}

std::vector<std::size_t> first_hops(const LinkReports& reports, std::size_t self,
                                    std::size_t turn) {
  std::vector<std::size_t> hops(reports.size());
  std::iota(hops.begin(), hops.end(), 0);
  std::vector<std::size_t> frontier;
  std::vector<std::size_t> unreached;
  for (std::size_t member = 0; member < reports.size(); ++member) {
    if (member != self)
      (link_works(reports, self, member) ? frontier : unreached).push_back(member);
  }
  for (std::uint32_t hop = 0; hop < max_detour_hops && !unreached.empty(); ++hop) {
    std::vector<std::size_t> reached;
    std::erase_if(unreached, [&](std::size_t target) {
      for (std::size_t i = 0; i < frontier.size(); ++i) {
        const std::size_t via = frontier[(i + turn + target) % frontier.size()];
        if (!link_works(reports, via, target)) continue;
        hops[target] = hops[via];
        reached.push_back(target);
        return true;
      }
      return false;
    });
    frontier = std::move(reached);
  }
  return hops;
}

}  // namespace covey
