#pragma once

#include <string>
#include <utility>
#include <vector>

namespace covey {

/// Gathers remarks on a stack so that those with one cause share a line.
class StackNotes {
 public:
  void add(std::string note);
  /// Adds `item` to the line that begins with `heading`, in brackets after `layer` if there is one.
  void list(const std::string& heading, const std::string& layer, const std::string& item);
  void ignore(const std::string& reason, const std::string& layer, const std::string& attribute);
  /// Warnings first, and what was ignored last.
  std::vector<std::string> lines() const;

 private:
  struct Entry {
    std::string layer;
    std::vector<std::string> items;
  };
  struct Line {
    std::string heading;
    std::vector<Entry> entries;
  };

  std::vector<Line> lines_;
};

}  // namespace covey
