#include <fmt/core.h>

#include "channel/layers.h"
#include "command.h"
#include "config/text.h"
#include "config/values.h"
#include "covey/error.h"
#include "doctor/checks.h"
#include "doctor/node_checks.h"
#include "node/key_source.h"
#include "transports/addresses.h"

namespace covey::tool::doctor {
namespace {

class DoctorCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = keys_.options();
    all.insert(all.end(),
               {{"--stack", &stack_, "Examine a group with this stack, rather than a node"},
                {"--cluster", &cluster_, "With --stack, the group's name"},
                {"--peer", &peers_, "HOST[PORT] of a member that should be reachable"},
                {"--wait", &wait_, "How long to search; at least twice MERGE's max_interval"},
                {"--json", &json_, "Print JSON"}});
    return all;
  }

  int run() override {
    if (!stack_.empty() && !keys_.paths.empty())
      throw ConfigError("give --config or --stack, not both");
    Target target{.cluster = cluster_,
                  .wait = wait(),
                  .patience = std::min<Duration>(wait(), std::chrono::seconds(2)),
                  .peers = peers()};
    Report report;
    if (stack_.empty()) {
      auto settings = keys_.load();
      examine_node(settings, std::move(target), report);
    } else {
      target.stack = resolve_stack(stack_, builtin_registry(), keys_.defines);
      examine_group(target, report);
    }
    json_ ? report.print_json() : report.print();
    return report.has_problems() ? 1 : 0;
  }

 private:
  static void examine_group(const Target& target, Report& report) {
    report.begin("Group " + target.cluster);
    const std::optional<Survey> survey = examine(target, {}, report);
    if (!survey || !survey->peers.empty() || report.has_problems()) return;
    report.fail("no member was found",
                "Check that one is running. " + remedy_for_silence(target, *survey, {}));
  }

  static Attributes::Value parsed(const Attribute& option, const std::string& text) {
    try {
      return config::parse_value(option, text);
    } catch (const ConfigError& error) {
      throw ConfigError(fmt::format("{}: {}", option.name, error.what()));
    }
  }

  Duration wait() const {
    const Attribute option{
        .name = "--wait", .type = AttributeType::duration, .min = 200, .max = 600'000};
    return std::chrono::milliseconds(std::get<std::int64_t>(parsed(option, wait_)));
  }

  std::map<Endpoint, std::string> peers() const {
    std::map<Endpoint, std::string> places;
    const auto hosts = parsed({"--peer", AttributeType::hosts}, config::join(peers_));
    for (const HostPort& peer : std::get<std::vector<HostPort>>(hosts)) {
      if (peer.port == 0) throw ConfigError(fmt::format("--peer {0}: write {0}[PORT]", peer.host));
      const std::vector<Endpoint> found = look_up_host(peer.host);
      if (found.empty()) throw ConfigError(fmt::format("--peer: host {} is unknown", peer.host));
      places.try_emplace(found.front().with_port(peer.port));
    }
    return places;
  }

  KeySource keys_;
  std::string stack_;
  std::string cluster_ = "covey";
  std::vector<std::string> peers_;
  std::string wait_ = "3s";
  bool json_ = false;
};

const Registered<DoctorCommand> doctor_command("doctor",
                                               "Find out why nodes do not see each other");

}  // namespace
}  // namespace covey::tool::doctor
