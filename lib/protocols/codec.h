#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "covey/view.h"

// These functions convert between the public types and their wire forms. Decoding returns nothing
// if the wire form is invalid.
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

/// A view's `joined` and `changed` lists are not sent, and of each departed member only the id is
/// sent.
void encode(const View& view, wire::View& out);
std::optional<View> decode(const wire::View& view);
/// The same, for a list of changes that may add no member.
std::optional<View> decode_allowing_empty(const wire::View& view);

}  // namespace covey
