#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace covey::tool {

using LineHandler = std::function<void(std::string_view line, std::uint64_t number)>;

/// Passes on each line of standard input, without its line end or a byte order mark, until the
/// input ends or `stop` becomes readable. A line over `limit` is cut, but stays over the limit.
void read_input_lines(std::size_t limit, int stop, const LineHandler& handle);

}  // namespace covey::tool
