#pragma once

#include <string>
#include <vector>

#include "covey/channel.h"

namespace covey::tool {

/// Writes a member's events as lines, for people or as JSON.
class EventLines {
 public:
  explicit EventLines(bool json) : json_(json) {}

  void view(const View& view);
  void message(const Message& message);
  void suspicion(const Member& member, bool suspected);
  void sites(const std::vector<std::string>& sites);
  void site_loss(const std::string& site);

  /// The lines so far, for the caller to print and clear.
  std::string& text() { return text_; }

 private:
  bool json_;
  std::string text_;
};

}  // namespace covey::tool
