#include "base/small_file.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "covey/error.h"

namespace covey {

std::string read_small_file(const std::string& path, std::string_view attribute) {
  constexpr std::size_t most_bytes = std::size_t{1} << 20;
  const auto close = [](std::FILE* opened) { std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  std::string contents;
  char block[4096];
  while (file && contents.size() <= most_bytes) {
    const std::size_t count = std::fread(block, 1, sizeof block, file.get());
    contents.append(block, count);
    if (count < sizeof block) break;
  }
  if (!file || std::ferror(file.get()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw ConfigError(fmt::format("cannot read {}={}: {}", attribute, path, cause));
  }
  if (contents.size() > most_bytes) {
    throw ConfigError(fmt::format("{}={} is larger than 1 MiB", attribute, path));
  }
  return contents;
}

}  // namespace covey
