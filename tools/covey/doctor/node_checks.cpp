#include "doctor/node_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "channel/layers.h"
#include "cluster/cluster.h"
#include "config/text.h"
#include "doctor/checks.h"
#include "node/configuration.h"
#include "store/store.h"

namespace covey::tool::doctor {
namespace {

class NodeExamination {
 public:
  NodeExamination(node::Configuration configuration, Report& report)
      : cluster_(std::move(configuration.cluster)),
        store_options_(std::move(configuration.store)),
        lease_(configuration.scheduler.lease),
        sealed_by_store_(configuration.sealed_by_store),
        report_(report) {
    store_options_.create = false;
  }

  void run(Target load) {
    report_.begin("Store");
    if (!open_store()) return;
    const std::vector<store::Lease> leases = node_leases();
    renewals_due_ = Clock::now() + lease_ / 2;

    report_.begin("Load channel");
    load.stack = resolve_stack(cluster_.load_stack, builtin_registry(), cluster_.variables);
    load.cluster = cluster::load_group(cluster_);
    const std::optional<Survey> survey = examine(load, wording(), report_);
    if (!survey) return;
    const std::vector<Member> nodes = nodes_in_view(load, *survey);
    check_attendance(running_elsewhere(leases, nodes), nodes,
                     remedy_for_silence(load, *survey, wording()));

    report_.begin("Distribution channel");
    check_distribution(nodes, load.patience);
  }

 private:
  Wording wording() const {
    return {"node.host (or the stack's bind_addr)", "multicastBasePort or property_string",
            fmt::format("it has a different store than {}, or another cluster.name",
                        store_ ? store_->location() : store::redact(store_options_.url)),
            "Give all nodes of a cluster the same store.url (across hosts, PostgreSQL) and "
            "cluster.name"};
  }

  /// False if the cluster's identity cannot be known.
  bool open_store() {
    try {
      cluster_.identity = store_.emplace(store_options_).identity();
      report_.fine(fmt::format("{} holds cluster {}", store_->location(), cluster_.identity));
      take_channel_key();
    } catch (const store::Unreachable& error) {
      report_.fail(error.what(),
                   "Check store.url, and that the database takes connections from this host");
      return false;
    } catch (const ConfigError& error) {
      store_.reset();
      report_.warn(error.what(),
                   "A node that makes a new store founds a new cluster; to join one, name its "
                   "store in store.url");
    }
    return true;
  }

  /// The first node to connect makes the key, so a store may have none yet.
  void take_channel_key() {
    if (store_->outdated()) {
      report_.warn("the store is in the previous release's format",
                   "A node of this release stands by until the last node of that one has drained");
    }
    const store::ClusterSettings settings = store_->settings();
    const auto key = settings.find(store::channel_key_setting);
    if (sealed_by_store_ && key != settings.end())
      cluster_.variables[default_key_variable] = key->second;
  }

  std::vector<store::Lease> node_leases() {
    return store_ ? store_->leases(store::node_lease("")) : std::vector<store::Lease>();
  }

  /// Whatever the network does, a running node renews its lease.
  std::set<std::string> running_elsewhere(const std::vector<store::Lease>& earlier,
                                          const std::vector<Member>& nodes) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      std::set<std::string> running;
      bool in_doubt = false;
      for (const store::Lease& lease : node_leases()) {
        const std::string name = lease.name.substr(store::node_lease("").size());
        if (std::ranges::count(nodes, name, &Member::name) > 0) continue;
        if (std::ranges::count(earlier, lease) == 0) running.insert(name);
        in_doubt = in_doubt || !running.contains(name);
      }
      if (!in_doubt || Clock::now() > renewals_due_) return running;
    }
  }

  std::vector<Member> nodes_in_view(const Target& load, const Survey& survey) {
    if (std::ranges::none_of(survey.peers, [](const auto& entry) { return entry.second.answered; }))
      return {};
    try {
      std::vector<Member> members = visit_group(load, survey);
      std::erase_if(members, [](const Member& member) {
        return !member.metadata.contains(cluster::distribution_host_key);
      });
      return members;
    } catch (const Error& error) {
      report_.fail(fmt::format("cannot join: {}", error.what()));
      return {};
    }
  }

  void check_attendance(const std::set<std::string>& missing, const std::vector<Member>& nodes,
                        const std::string& remedy) {
    std::vector<std::string> names;
    names.reserve(nodes.size());
    for (const Member& member : nodes) {
      names.push_back(config::excerpt(member.name));
    }
    if (!names.empty()) report_.fine("in one view: " + config::join(names));
    for (const std::string& name : missing) {
      report_.fail(fmt::format("{} is running on this store, but is not reached from here",
                               config::excerpt(name)),
                   remedy);
    }
    const bool alone = names.empty() || names == std::vector{cluster_.node};
    if (!alone || report_.has_problems()) return;
    const bool shared = store_ && store_->shared();
    report_.warn(
        shared ? "no other node is running on this store" : "no other node was found",
        shared
            ? "If one is running, it has a different store: compare what this command prints there"
            : remedy);
  }

  void check_distribution(const std::vector<Member>& nodes, Duration patience) {
    Target target{
        resolve_stack(cluster_.distribution_stack, builtin_registry(), cluster_.variables),
        cluster::distribution_group(cluster_), std::chrono::milliseconds(300), patience};
    for (Member member : nodes) {
      const auto place = Endpoint::parse(
          member.metadata[cluster::distribution_host_key],
          std::strtoul(member.metadata[cluster::distribution_port_key].c_str(), nullptr, 10));
      if (!place) continue;
      const std::string name = config::excerpt(member.name);
      if (place->is_loopback() && !member.endpoint.empty() && !member.endpoint.is_loopback()) {
        report_.fail(
            fmt::format(
                "{} takes handoffs at the loopback address {}, which no other host can reach", name,
                place->host()),
            "There, set node.host, or bind_addr in distribution_property_string");
      } else {
        target.peers[*place] = name;
      }
    }
    examine(target, wording(), report_);
  }

  cluster::Options cluster_;
  store::Options store_options_;
  Duration lease_;
  bool sealed_by_store_;
  TimePoint renewals_due_;
  Report& report_;
  std::optional<store::Store> store_;
};

}  // namespace

void examine_node(config::Settings& settings, Target load, Report& report) {
  Extensions extensions;
  node::Configuration configuration = node::read_configuration(settings, extensions, {});
  settings.check();
  NodeExamination(std::move(configuration), report).run(std::move(load));
}

}  // namespace covey::tool::doctor
