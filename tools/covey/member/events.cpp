#include "member/events.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "http/base64.h"
#include "member/addresses.h"

namespace covey::tool {
namespace {

using EventJson = nlohmann::ordered_json;

/// Returns the event as one line of JSON, in which bytes that are not UTF-8 become U+FFFD.
std::string dump_event(const EventJson& value, bool only_ascii = false) {
  return value.dump(-1, ' ', only_ascii, EventJson::error_handler_t::replace);
}

/// Tells whether any byte satisfies the predicate. The loop has no early exit, so that the compiler
/// can test many bytes at once.
template <typename Predicate>
bool holds_any(std::string_view text, Predicate predicate) {
  constexpr std::size_t block = 16;
  unsigned char found = 0;
  for (; text.size() >= block; text.remove_prefix(block)) {
    for (std::size_t i = 0; i < block; ++i) found |= predicate(static_cast<unsigned char>(text[i]));
  }
  for (const char c : text) found |= predicate(static_cast<unsigned char>(c));
  return found != 0;
}

void append_quoted(std::string& out, std::string_view text) {
  if (holds_any(text,
                [](unsigned char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; })) {
    out += dump_event(text);
  } else {
    out.append(1, '"').append(text).append(1, '"');
  }
}

/// Tells whether the text holds a character from U+0080 to U+009F, which terminals obey as they do
/// escape sequences.
bool holds_c1_control(std::string_view text) {
  for (std::size_t at; (at = text.find('\xC2')) != std::string_view::npos;) {
    text.remove_prefix(at + 1);
    if (!text.empty() && (static_cast<unsigned char>(text.front()) & 0xE0) == 0x80) return true;
  }
  return false;
}

void append_readable(std::string& out, std::string_view text) {
  if (holds_c1_control(text)) {
    out += dump_event(text, true);
  } else if (holds_any(text, [](unsigned char c) { return c < ' ' && c != '\t'; })) {
    out += dump_event(text);
  } else {
    out += text;
  }
}

std::string full_name(const Member& member) {
  return member.site.empty() ? member.name : member.name + "@" + member.site;
}

std::vector<std::string> names_in(const View& view, const std::vector<MemberId>& ids) {
  std::vector<std::string> names;
  for (const MemberId id : ids) {
    if (const Member* member = view.find(id)) names.push_back(member->name);
  }
  return names;
}

std::vector<std::string> observers_in(const View& view) {
  std::vector<std::string> names;
  for (const Member& member : view.members) {
    if (member.observer()) names.push_back(member.name);
  }
  return names;
}

std::string readable_list(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) append_readable(text += text.empty() ? "" : ", ", name);
  return text;
}

}  // namespace

std::string readable(std::string_view text) {
  return readable_list({std::string(text)});
}

void EventLines::view(const View& view) {
  std::vector<std::string> members(view.members.size());
  std::ranges::transform(view.members, members.begin(), &Member::name);
  const std::vector<std::string> joined = names_in(view, view.joined);
  const std::vector<std::string> changed = names_in(view, view.changed);
  const std::vector<std::string> observers = observers_in(view);
  if (json_) {
    EventJson line{{"event", "view"},
                   {"id", view.id.number},
                   {"creator", members[0]},
                   {"members", members},
                   {"joined", joined},
                   {"left", EventJson::array()},
                   {"subgroups", EventJson::array()}};
    for (const auto& [member, reason] : view.departed) {
      line["left"].push_back({{"name", member.name}, {"reason", to_string(reason)}});
    }
    for (const Subgroup& subgroup : view.subgroups) {
      line["subgroups"].push_back(names_in(view, subgroup.members));
    }
    if (!view.transitional.empty()) line["transitional"] = names_in(view, view.transitional);
    for (const Member& member : view.members) {
      if (sidecar_) line["addresses"].push_back(address_text(member.id));
      if (!member.metadata.empty()) line["metadata"][member.name] = member.metadata;
      if (!member.eligible() && !member.observer()) line["ineligible"].push_back(member.name);
    }
    if (!observers.empty()) line["observers"] = observers;
    if (!changed.empty()) line["changed"] = changed;
    text_ += dump_event(line);
  } else {
    text_ += fmt::format("** view {}: {}", view.id.number, readable_list(members));
    if (!observers.empty()) text_ += "; observers: " + readable_list(observers);
    if (!joined.empty()) text_ += "; joined: " + readable_list(joined);
    if (!changed.empty()) text_ += "; changed: " + readable_list(changed);
    for (const auto& [member, reason] : view.departed) {
      text_ += fmt::format("; gone: {} ({})", readable_list({member.name}), to_string(reason));
    }
    for (const Subgroup& subgroup : view.subgroups) {
      text_ += fmt::format("; merged: [{}]", readable_list(names_in(view, subgroup.members)));
    }
  }
  text_ += '\n';
}

void EventLines::message_as_json(const Message& message) {
  const std::string_view data = message.data;
  const bool binary = holds_any(data, [](unsigned char c) { return c > 127; }) &&
                      !utf8::is_valid(data.begin(), data.end());
  append_quoted(text_ += R"({"event":"message","from":)", full_name(message.from));
  if (!binary || !sidecar_) append_quoted(text_ += R"(,"data":)", data);
  if (binary) append_quoted(text_ += R"(,"base64":)", http::to_base64(data));
  if (message.sent_in.number != 0)
    text_ += R"(,"sent_in":)" + std::to_string(message.sent_in.number);
  if (sidecar_) {
    append_quoted(text_ += R"(,"address":)", address_text(message.from.id, message.from.site));
    text_ += message.multicast ? R"(,"multicast":true)" : R"(,"multicast":false)";
    if (message.reply_to) append_quoted(text_ += R"(,"reply_to":)", reply_token(message.reply_to));
  }
  text_ += '}';
}

void EventLines::message(const Message& message) {
  if (json_) {
    message_as_json(message);
  } else {
    append_readable(text_, full_name(message.from));
    append_readable(text_ += ": ", message.data);
  }
  text_ += '\n';
}

void EventLines::suspicion(const Member& member, bool suspected) {
  text_ +=
      json_
          ? dump_event({{"event", "suspicion"}, {"member", member.name}, {"suspected", suspected}})
          : fmt::format("** {} is {}suspected", readable_list({member.name}),
                        suspected ? "" : "no longer ");
  text_ += '\n';
}

void EventLines::sites(const std::vector<std::string>& sites) {
  text_ += json_ ? dump_event({{"event", "sites"}, {"sites", sites}})
                 : "** sites: " + readable_list(sites);
  text_ += '\n';
}

void EventLines::site_loss(const std::string& site) {
  text_ += json_ ? dump_event({{"event", "site_loss"}, {"site", site}})
                 : "** messages from or to " + readable_list({site}) + " may have been lost";
  text_ += '\n';
}

}  // namespace covey::tool
