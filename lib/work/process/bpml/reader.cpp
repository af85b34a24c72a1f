#include "process/bpml/reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "process/bpml/compiler.h"
#include "process/files.h"

namespace covey::process::bpml {
namespace {

constexpr std::size_t most_errors_shown = 5;

/// The text has been decoded, so its XML declaration says nothing of use. Blanking it lets empty
/// lines stand before it, and keeps the numbers of the lines.
void blank_declaration(std::string& text) {
  const std::size_t begin = text.find_first_not_of(" \t\n");
  if (begin == text.npos || text.compare(begin, 5, "<?xml") != 0) return;
  const std::size_t end = text.find("?>", begin);
  if (end == text.npos) return;
  for (char& c : std::span(text).subspan(begin, end + 2 - begin)) c = c == '\n' ? c : ' ';
}

Reading failure(int line, std::string text) {
  return {nullptr, {{Finding::Kind::wrong, line, std::move(text)}}};
}

}  // namespace

std::string Reading::errors(const std::string& source) const {
  std::vector<std::string> lines;
  for (const Finding& each : findings) {
    if (each.kind == Finding::Kind::wrong && lines.size() < most_errors_shown)
      lines.push_back(fmt::format("{}:{}: {}", source, each.line, each.text));
  }
  return config::join(lines, "\n");
}

Reading read(std::string_view bytes) {
  if (bytes.size() > max_file_bytes)
    return failure(1, fmt::format("it is over {} MiB", max_file_bytes >> 20));
  if (bytes.starts_with("PK\x03\x04"))
    return failure(1, "it is a zip file, as the graphical modeller saves; export it as BPML");
  try {
    std::string text = config::decode_text(bytes, "it");
    blank_declaration(text);
    Reading reading = compile(xml::Tree::parse_exactly(text).root());
    std::ranges::stable_sort(reading.findings, {}, &Finding::line);
    return reading;
  } catch (const xml::Malformed& error) {
    return failure(error.line, "the XML is malformed: " + error.reason);
  } catch (const ConfigError& error) {
    return failure(1, error.what());
  }
}

Reading read_file(const std::filesystem::path& file) {
  std::string bytes;
  try {
    bytes = process::read_file(file, max_file_bytes);
  } catch (const std::system_error& error) {
    return failure(1, "it cannot be read: " + error.code().message());
  } catch (const Fault& error) {
    return failure(1, error.what());
  }
  return read(bytes);
}

std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  try {
    for (const auto& each : std::filesystem::directory_iterator(folder)) {
      // Editors and macOS leave hidden files beside the real ones.
      if (config::lower(each.path().extension().string()) == ".bpml" &&
          !each.path().filename().string().starts_with('.'))
        files.push_back(each.path());
    }
  } catch (const std::system_error& error) {
    throw ConfigError(
        fmt::format("{} cannot be listed: {}", folder.string(), error.code().message()));
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace covey::process::bpml
