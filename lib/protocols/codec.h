#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "covey/view.h"

// Between the public types and their wire forms. Decoding gives nothing for an invalid one.
namespace covey {

namespace wire {
class Member;
class View;
class ViewId;
}  // namespace wire

std::string encode(const Endpoint& endpoint);
/// Empty if invalid.
Endpoint decode_endpoint(std::string_view bytes);

void encode(const ViewId& id, wire::ViewId& out);
std::optional<ViewId> decode(const wire::ViewId& id);

void encode(const Member& member, wire::Member& out);
std::optional<Member> decode(const wire::Member& member);

/// `joined` does not travel, and of a departed member only the id does.
void encode(const View& view, wire::View& out);
std::optional<View> decode(const wire::View& view);

}  // namespace covey
