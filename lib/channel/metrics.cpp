#include "channel/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <utf8.h>

#include <algorithm>

namespace covey {
namespace {

using MetricLabels = std::vector<prometheus::ClientMetric::Label>;

class MetricFamilies {
 public:
  explicit MetricFamilies(MetricLabels common) : common_(std::move(common)) {}

  /// Of two samples with the same labels, as for two members of one name, the greater is kept.
  void add(const std::string& name, const char* help, double value, MetricLabels labels = {},
           prometheus::MetricType type = prometheus::MetricType::Gauge) {
    labels.insert(labels.begin(), common_.begin(), common_.end());
    for (auto& label : labels) label.value = utf8::replace_invalid(label.value);
    Family& family =
        families_.try_emplace("covey_channel_" + name, Family{help, type}).first->second;
    double& sample = family.samples[std::move(labels)];
    sample = std::max(sample, value);
  }

  std::string text() const {
    std::vector<prometheus::MetricFamily> all;
    for (const auto& [name, family] : families_) {
      auto& metrics =
          all.emplace_back(prometheus::MetricFamily{name, family.help, family.type}).metric;
      for (const auto& [labels, value] : family.samples) {
        prometheus::ClientMetric& metric = metrics.emplace_back();
        metric.label = labels;
        metric.counter.value = metric.gauge.value = value;
      }
    }
    return prometheus::TextSerializer().Serialize(all);
  }

 private:
  struct Family {
    std::string help;
    prometheus::MetricType type;
    std::map<MetricLabels, double> samples = {};
  };

  const MetricLabels common_;
  std::map<std::string, Family> families_;
};

/// The names are labels, because those of an application's layers may hold any character.
void add_counter(MetricFamilies& metrics, const std::string& name, std::uint64_t count) {
  const std::size_t dot = name.find('.');
  const MetricLabels labels{{"layer", name.substr(0, dot)}, {"name", name.substr(dot + 1)}};
  const auto value = static_cast<double>(count);
  if (name == "FLUSH.kept_bytes" || name == "FD_ALL.members_heard_only_by_unicast") {
    return metrics.add("layer_value", "A layer's present amount of something", value, labels);
  }
  metrics.add("layer_events_total", "A layer's count of something", value, labels,
              prometheus::MetricType::Counter);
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
  for (const auto& [name, count] : inspection.counters) add_counter(metrics, name, count);
  for (const WindowState& window : inspection.windows) {
    if (const Member* receiver = view.find(window.member)) add_window(metrics, window, *receiver);
  }
  return metrics.text();
}

}  // namespace covey
