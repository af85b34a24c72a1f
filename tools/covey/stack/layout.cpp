#include "layout.h"

#include <fmt/core.h>

#include "config/text.h"

namespace covey::tool {

void print_wrapped(std::string_view lead, std::string_view text) {
  constexpr std::size_t width = 100;
  std::string line(lead);
  for (const std::string& word : config::split(text, " \n")) {
    if (line.size() > lead.size() && line.size() + word.size() > width) {
      fmt::print("{}\n", line.substr(0, line.size() - 1));
      line.assign(lead.size(), ' ');
    }
    line += word + ' ';
  }
  fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
}

}  // namespace covey::tool
