#pragma once

#include <string>
#include <string_view>

#include "covey/channel.h"

// How a sidecar's lines name members and requests.
namespace covey::tool {

/// `#ID`, or `#ID@SITE` for a member of another site. Unlike a name, it is unique.
std::string address_text(MemberId member, std::string_view site = {});
/// Takes such an address, a name in the view, or `@SITE` for a site's master. Throws `Error` if it
/// stands for no member or for several.
Address find_address(const View& view, const std::string& text);

std::string reply_token(const ReplyTo& to);
/// Throws `Error` if it is no such token.
ReplyTo parse_reply_token(std::string_view token);

}  // namespace covey::tool
