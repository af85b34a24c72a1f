#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace covey::http {

/// Unpacks gzip or zlib data, and passes it to `take` piece by piece. Throws a `Refusal` if the
/// data is cut short, fails its checksum, or is followed by anything but more gzip data.
void inflate_body(std::string_view packed, const std::function<void(std::string_view)>& take);

}  // namespace covey::http
