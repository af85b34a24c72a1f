#include "store/cluster_settings.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>

#include "store/rules.h"

namespace covey::store {
namespace {

struct RetentionPart {
  const char* name;  ///< The name of the setting that holds the time, in milliseconds.
  /// The name of the setting that exists once an operator has chosen the time.
  const char* chosen;
  Retention::Span Retention::* value;
  std::optional<Retention::Span> RetentionRequest::* requested;
};

constexpr std::array<RetentionPart, 3> retention_parts{{
    {"keepFinished", "keepFinished.chosen", &Retention::finished, &RetentionRequest::finished},
    {"keepKeys", "keepKeys.chosen", &Retention::keys, &RetentionRequest::keys},
    {"keepAudit", "keepAudit.chosen", &Retention::audit, &RetentionRequest::audit},
}};

constexpr const char* process_span_prefix = "keepFinished/";
constexpr const char* process_chosen_prefix = "keepFinished.chosen/";

}  // namespace

Retention retention_in(const ClusterSettings& settings) {
  Retention retention;
  for (const RetentionPart& part : retention_parts) {
    const auto found = settings.find(part.name);
    if (found != settings.end()) retention.*part.value = Retention::Span(std::stoll(found->second));
  }
  return retention;
}

Retention read_retention(Store& store) {
  return retention_in(store.settings());
}

Retention propose_retention(Store& store, const RetentionRequest& request) {
  return retention_in(store.edit_settings([&](ClusterSettings& settings) {
    const Retention present = retention_in(settings);
    for (const RetentionPart& part : retention_parts) {
      const std::optional<Retention::Span>& requested = request.*part.requested;
      if (!requested && settings.contains(part.chosen)) continue;
      Retention::Span span = requested.value_or(Retention().*part.value);
      if (settings.contains(part.name)) span = std::max(span, present.*part.value);
      settings[part.name] = std::to_string(span.count());
    }
  }));
}

Retention choose_retention(Store& store, const RetentionRequest& request) {
  return retention_in(store.edit_settings([&](ClusterSettings& settings) {
    for (const RetentionPart& part : retention_parts) {
      const std::optional<Retention::Span>& requested = request.*part.requested;
      if (!requested) continue;
      settings[part.name] = std::to_string(requested->count());
      settings[part.chosen] = "true";
    }
  }));
}

std::string format_span(Retention::Span span) {
  constexpr std::array<std::pair<std::int64_t, char>, 4> units{
      {{86'400'000, 'd'}, {3'600'000, 'h'}, {60'000, 'm'}, {1000, 's'}}};
  for (const auto& [size, letter] : units) {
    if (span.count() % size == 0) return fmt::format("{}{}", span.count() / size, letter);
  }
  return fmt::format("{}ms", span.count());
}

ProcessRetention process_retention(const ClusterSettings& settings) {
  ProcessRetention spans;
  for (const auto& [process, text] : settings_under(settings, process_span_prefix)) {
    Retention::Span& span = spans[process] = Retention::Span(std::stoll(text));
    if (!settings.contains(process_chosen_prefix + process) &&
        rule_of(settings, keep_finished_rule, process).empty())
      span = std::max(span, retention_in(settings).finished);
  }
  return spans;
}

void propose_process_retention(ClusterSettings& settings,
                               const std::map<std::string, std::optional<Retention::Span>>& request,
                               const std::map<std::string, WallTime>& finished) {
  const Retention::Span general = retention_in(settings).finished;
  const ProcessRetention present = process_retention(settings);
  for (const auto& [process, requested] : request) {
    const auto own = present.find(process);
    if (!requested && (own == present.end() || settings.contains(process_chosen_prefix + process)))
      continue;
    if (!requested && own->second <= general &&
        rule_of(settings, keep_finished_rule, process).empty()) {
      settings.erase(process_span_prefix + process);
      continue;
    }
    Retention::Span span = requested.value_or(general);
    if (own != present.end()) span = std::max(span, own->second);
    if (own == present.end() && finished.contains(process)) span = std::max(span, general);
    settings[process_span_prefix + process] = std::to_string(span.count());
  }
}

void choose_process_retention(ClusterSettings& settings, const std::string& process,
                              std::optional<Retention::Span> span) {
  settings.erase(process_span_prefix + process);
  settings.erase(process_chosen_prefix + process);
  if (!span) return;
  settings[process_span_prefix + process] = std::to_string(span->count());
  settings[process_chosen_prefix + process] = "true";
}

ClusterSettings settings_under(const ClusterSettings& settings, const std::string& prefix) {
  ClusterSettings found;
  for (auto at = settings.lower_bound(prefix);
       at != settings.end() && at->first.starts_with(prefix); ++at)
    found.emplace_hint(found.end(), at->first.substr(prefix.size()), at->second);
  return found;
}

std::string channel_key(Store& store) {
  std::array<unsigned char, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw Error("OpenSSL has no random bytes");
  const std::string fresh = fmt::format("{:02x}", fmt::join(bytes, ""));
  return store
      .edit_settings(
          [&](ClusterSettings& settings) { settings.emplace(channel_key_setting, fresh); })
      .at(channel_key_setting);
}

}  // namespace covey::store
