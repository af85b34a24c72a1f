#pragma once

#include <string>
#include <utility>
#include <vector>

#include "stack/note.h"

namespace covey {

/// Gathers remarks on a stack so that those with one cause share a line.
class StackNotes {
 public:
  void add(std::string note);
  void warn(const std::string& warning);
  /// Adds `item` to the line that begins with `heading`, in brackets after `layer` if there is one.
  void list(const std::string& heading, const std::string& layer, const std::string& item);
  /// The same as `list`, on a line that is a warning.
  void list_warning(const std::string& heading, const std::string& layer, const std::string& item);
  void ignore(const std::string& reason, const std::string& layer, const std::string& attribute);
  /// Warnings first, and what was ignored last.
  std::vector<Note> lines() const;

 private:
  struct Entry {
    std::string layer;
    std::vector<std::string> items;
  };
  struct Line {
    Note::Severity severity;
    std::string heading;
    std::vector<Entry> entries;
  };

  void append(Note::Severity severity, const std::string& heading, const std::string& layer,
              const std::string& item);

  std::vector<Line> lines_;
};

}  // namespace covey
