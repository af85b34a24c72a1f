#pragma once

#include <string>
#include <vector>

#include "covey/channel.h"

namespace covey::tool {

/// Another member's text, in a form that can neither control the terminal nor pass for a line of
/// its own.
std::string readable(std::string_view text);

enum class EventForm {
  text,
  json,
  sidecar,  ///< JSON, with what a program needs to answer.
};

/// Writes a member's events as lines, for people or as JSON.
class EventLines {
 public:
  explicit EventLines(EventForm form)
      : json_(form != EventForm::text), sidecar_(form == EventForm::sidecar) {}

  void view(const View& view);
  void message(const Message& message);
  void suspicion(const Member& member, bool suspected);
  void sites(const std::vector<std::string>& sites);
  void site_loss(const std::string& site);

  /// The lines so far, for the caller to print and clear.
  std::string& text() { return text_; }

 private:
  void message_as_json(const Message& message);

  bool json_;
  bool sidecar_;
  std::string text_;
};

}  // namespace covey::tool
