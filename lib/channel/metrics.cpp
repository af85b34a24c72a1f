#include "channel/metrics.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>

namespace covey {
namespace {

using MetricLabels = std::vector<std::pair<const char*, std::string>>;

std::string label_text(const MetricLabels& labels) {
  std::string text;
  for (const auto& [name, value] : labels) {
    text += fmt::format("{}{}=\"", text.empty() ? "" : ",", name);
    for (const char c : utf8::replace_invalid(value)) {
      if (c == '\\' || c == '"' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  return text;
}

/// It writes the format itself, so that programs which link only a channel need no library for it.
class MetricFamilies {
 public:
  explicit MetricFamilies(MetricLabels common) : common_(std::move(common)) {}

  /// Of two samples with the same labels, as for two members of one name, the greater is kept.
  void add(const std::string& name, const char* help, double value, MetricLabels labels = {}) {
    labels.insert(labels.begin(), common_.begin(), common_.end());
    Family& family = families_.try_emplace("covey_channel_" + name, Family{help}).first->second;
    double& sample = family.samples[label_text(labels)];
    sample = std::max(sample, value);
  }

  std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, family.help,
                          name.ends_with("_total") ? "counter" : "gauge");
      for (const auto& [labels, value] : family.samples)
        text += fmt::format("{}{{{}}} {}\n", name, labels, value);
    }
    return text;
  }

 private:
  struct Family {
    const char* help;
    std::map<std::string, double> samples = {};
  };

  const MetricLabels common_;
  std::map<std::string, Family> families_;
};

/// The names are labels, because those of an application's layers may hold any character.
void add_counter(MetricFamilies& metrics, const std::string& name, std::uint64_t count,
                 bool gauge) {
  const std::size_t dot = name.find('.');
  const MetricLabels labels{{"layer", name.substr(0, dot)}, {"name", name.substr(dot + 1)}};
  const auto value = static_cast<double>(count);
  if (gauge) {
    return metrics.add("layer_value", "A layer's present amount of something", value, labels);
  }
  metrics.add("layer_events_total", "A layer's count of something", value, labels);
}

void add_window(MetricFamilies& metrics, const WindowState& window, const Member& receiver) {
  const MetricLabels labels{{"receiver", receiver.name},
                            {"kind", window.multicasts ? "multicast" : "unicast"}};
  metrics.add("unconfirmed_bytes", "What a receiver has yet to confirm",
              static_cast<double>(window.unconfirmed_bytes), labels);
  metrics.add("blocked_seconds", "For how long a receiver's application has kept senders waiting",
              std::chrono::duration<double>(window.blocking).count(), labels);
}

}  // namespace

std::string write_metrics(const Inspection& inspection, const std::string& cluster,
                          const Member& self) {
  MetricFamilies metrics({{"cluster", cluster}, {"member", self.name}});
  const View& view = *inspection.view;
  const auto flag = [](bool set) { return set ? 1.0 : 0.0; };
  metrics.add("info", "The release of Covey", 1, {{"version", release_version()}});
  metrics.add("view_members", "The size of the view; 0 outside a group",
              static_cast<double>(view.members.size()));
  metrics.add("view_number", "The number of the view", static_cast<double>(view.id.number));
  metrics.add("has_leader", "1 if the view has a leader", flag(inspection.leader != MemberId{}));
  metrics.add("leading", "1 if this member leads", flag(inspection.leader == self.id));
  metrics.add("behind", "1 if the application takes its messages too slowly",
              flag(inspection.behind));
  for (const auto& [name, count] : inspection.counters) {
    add_counter(metrics, name, count, inspection.gauges.contains(name));
  }
  for (const WindowState& window : inspection.windows) {
    if (const Member* receiver = view.find(window.member)) add_window(metrics, window, *receiver);
  }
  return metrics.text();
}

}  // namespace covey
