#include "store/store.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "command.h"
#include "node/key_source.h"

namespace covey::tool {
namespace {

/// A command on the store that a node with the same settings would use. It creates none.
class StoreCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = source_.options();
    all.push_back({"URL", &url_, "The store; by default, the store.url of the settings"});
    all.push_back({"--json", &json_, "Print JSON"});
    return all;
  }

  int run() override {
    if (!url_.empty()) source_.defines["store.url"] = url_;
    config::Settings keys = source_.load();
    store::Options options{.create = false};
    options.url = keys.text("store.url", options.url);
    options.timeout =
        keys.duration("store.timeout", options.timeout, std::chrono::milliseconds(100));
    lease_ = keys.duration("node.lease", scheduler::Settings().lease);
    keys.check();
    if (options.url == "memory") throw ConfigError("a memory store exists only inside its node");
    store::Store store(options);
    print(act(store));
    return 0;
  }

 protected:
  using Report = nlohmann::ordered_json;

  virtual Report act(store::Store& store) = 0;

  Duration lease_{};

 private:
  void print(const Report& report) const {
    const auto dump = [](const Report& value) {
      return value.dump(-1, ' ', false, Report::error_handler_t::replace);
    };
    if (json_) return fmt::print("{}\n", dump(report));
    for (const auto& [name, value] : report.items()) {
      fmt::print("{:<12} {}\n", name, value.is_string() ? value.get<std::string>() : dump(value));
    }
  }

  std::string url_;
  KeySource source_;
  bool json_ = false;
};

class ShowStore : public StoreCommand {
  Report act(store::Store& store) override {
    Report report{{"store", store.location()}, {"identity", store.identity()}};
    Report& leases = report["leases"] = Report::array();
    for (const store::Lease& lease : store.leases()) leases.push_back(lease.name);
    for (const store::Tally& tally : store.tally()) {
      const std::string state(to_string(tally.state));
      report[state] = report.value(state, std::int64_t{0}) + tally.count;
    }
    return report;
  }
};

class RenewStoreIdentity : public StoreCommand {
  Report act(store::Store& store) override {
    refuse_if_in_use(store);
    const std::string previous = store.identity();
    return {
        {"store", store.location()}, {"previous", previous}, {"identity", store.renew_identity()}};
  }

  /// A copy holds the leases of the original, but nobody renews them there.
  void refuse_if_in_use(store::Store& store) const {
    const std::vector<store::Lease> before = store.leases();
    if (before.empty()) return;
    fmt::print(stderr, "covey: watching for one lease, to see that no node uses this store\n");
    for (const TimePoint end = Clock::now() + lease_; Clock::now() < end;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      for (const store::Lease& lease : store.leases()) {
        if (std::ranges::count(before, lease) > 0) continue;
        throw Error(fmt::format("{} is in use by {}; name the copy, or stop its nodes first",
                                store.location(), lease.name));
      }
    }
  }
};

const Registered<ShowStore> show_store("store show", "Show a store's identity, leases and counts");
const Registered<RenewStoreIdentity> renew_store_identity(
    "store new-identity", "Give a copied store an identity of its own, and so its own cluster");

}  // namespace
}  // namespace covey::tool
