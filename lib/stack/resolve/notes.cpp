#include "stack/resolve/notes.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"

namespace covey {

void StackNotes::add(std::string note) {
  lines_.push_back({Note::Severity::info, std::move(note)});
}

void StackNotes::warn(const std::string& warning) {
  lines_.push_back({Note::Severity::warning, "Warning: " + warning});
}

void StackNotes::list(const std::string& heading, const std::string& layer,
                      const std::string& item) {
  append(Note::Severity::info, heading, layer, item);
}

void StackNotes::list_warning(const std::string& heading, const std::string& layer,
                              const std::string& item) {
  append(Note::Severity::warning, "Warning: " + heading, layer, item);
}

void StackNotes::append(Note::Severity severity, const std::string& heading,
                        const std::string& layer, const std::string& item) {
  auto line = std::ranges::find(lines_, heading, &Line::heading);
  if (line == lines_.end()) line = lines_.insert(line, {severity, heading});
  auto entry = std::ranges::find(line->entries, layer, &Entry::layer);
  if (entry == line->entries.end()) entry = line->entries.insert(entry, {layer});
  if (std::ranges::find(entry->items, item) == entry->items.end()) entry->items.push_back(item);
}

void StackNotes::ignore(const std::string& reason, const std::string& layer,
                        const std::string& attribute) {
  append(Note::Severity::ignored, fmt::format("Ignored ({})", reason), layer, attribute);
}

std::vector<Note> StackNotes::lines() const {
  std::vector<Note> result;
  for (const Line& line : lines_) {
    std::vector<std::string> parts;
    for (const auto& [layer, items] : line.entries) {
      const std::string all = config::join(items);
      parts.push_back(layer.empty() ? all : fmt::format("{}({})", layer, all));
    }
    result.push_back(
        {line.severity, parts.empty() ? line.heading : line.heading + ": " + config::join(parts)});
  }
  std::ranges::stable_sort(result, {}, &Note::severity);
  return result;
}

}  // namespace covey
