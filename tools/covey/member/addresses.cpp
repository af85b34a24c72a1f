#include "member/addresses.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "config/text.h"

namespace covey::tool {
namespace {

/// Takes a hexadecimal number off the start of the text. Returns zero if there is none.
std::uint64_t take_hex(std::string_view& text) {
  std::uint64_t number = 0;
  text = {std::from_chars(text.begin(), text.end(), number, 16).ptr, text.end()};
  return number;
}

std::optional<Address> parse_address(std::string_view text) {
  if (!text.starts_with('#')) return {};
  text.remove_prefix(1);
  const MemberId member{take_hex(text)};
  if (member == MemberId{} || !(text.empty() || text.starts_with('@'))) return {};
  return Address(member, std::string(text.substr(text.empty() ? 0 : 1)));
}

}  // namespace

std::string address_text(MemberId member, std::string_view site) {
  return fmt::format("#{:016x}{}{}", static_cast<std::uint64_t>(member), site.empty() ? "" : "@",
                     site);
}

Address find_address(const View& view, const std::string& text) {
  const auto count = std::ranges::count(view.members, text, &Member::name);
  if (count == 1) return *std::ranges::find(view.members, text, &Member::name);
  if (count > 1) {
    throw Error(fmt::format("{} members are named {}; give the address of one", count,
                            config::excerpt(text)));
  }
  if (const auto address = parse_address(text)) return *address;
  if (text.starts_with('@')) return Address::master_of(text.substr(1));
  const bool remote = text.find('@') != std::string::npos;
  throw Error(fmt::format("no member of the view is named {}{}", config::excerpt(text),
                          remote ? "; for one at another site, give its address" : ""));
}

std::string reply_token(const ReplyTo& to) {
  return fmt::format("{:x}{}", to.request, address_text(to.member, to.site));
}

ReplyTo parse_reply_token(std::string_view token) {
  const std::uint64_t request = take_hex(token);
  const auto address = parse_address(token);
  if (request == 0 || !address) throw Error("reply_to is not that of a message event");
  return {address->member, request, address->site};
}

}  // namespace covey::tool
