#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace covey::process {

/// Remembers which parts of a text the process's author wrote, and which came from elsewhere, such
/// as a document. Processes build SQL and command lines with `concat` over many assigns, and only
/// the author's parts may be read as code. Texts are known by their content. Thread-safe.
class Origins {
 public:
  struct Piece {
    std::string text;
    bool written = false;
  };
  /// For each known text, the offsets at which its foreign parts begin and end, in turn.
  using Table = std::map<std::string, std::vector<std::size_t>, std::less<>>;

  void note_written(const std::string& text);
  /// For a value from a document. If it has a quote, an equal text of the author's then counts as
  /// foreign too, since the two cannot be told apart.
  void note_foreign(const std::string& text);
  /// A part that is not `written` is looked up.
  void note_joined(const std::vector<Piece>& parts, const std::string& whole);
  /// A text that is not known is one foreign piece.
  std::vector<Piece> pieces(const std::string& text) const;
  bool is_written(const std::string& text) const;

  Table table() const;
  void add(Table more);
  std::size_t bytes() const;

 private:
  mutable std::mutex mutex_;
  Table table_;
  std::size_t bytes_ = 0;
};

}  // namespace covey::process
