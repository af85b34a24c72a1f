#include "store/store.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "client/node_client.h"
#include "command.h"
#include "config/text.h"
#include "node/key_source.h"
#include "node/local_user.h"
#include "store/cluster_settings.h"
#include "store/sqlite/backup.h"

namespace covey::tool {
namespace {

store::Options existing_store(config::Settings& keys) {
  store::Options options = node::read_store(keys);
  keys.check();
  if (options.url == "memory") throw ConfigError("a memory store exists only inside its node");
  options.create = false;
  return options;
}

store::Options existing_store(const std::string& url) {
  store::check_url(url);
  return {.url = url, .create = false};
}

/// Adds or completes an entry of the audit log. It opens the store anew, because the change may
/// have replaced the store or its identity. A store of the previous release has no audit log.
void write_entry(const store::Options& options, AuditEntry& entry) {
  store::Store store(options);
  if (store.outdated()) return;
  entry.who = node::local_user();
  entry.id = store.write_audit(entry);
}

/// The base of the commands that work on the store which a node with the same settings would use.
/// They never create a store.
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
    lease_ = keys.duration("node.lease", store::default_lease_length);
    store_options_ = existing_store(keys);
    store::Store store(store_options_);
    print(act(store));
    return 0;
  }

 protected:
  using Report = nlohmann::ordered_json;

  virtual Report act(store::Store& store) = 0;

  /// Makes a change, and stores its audit entry first, as a node does.
  Report recorded(AuditEntry entry, const std::function<Report()>& change) const {
    entry.outcome = "unknown";
    write_entry(store_options_, entry);
    Report report = change();
    entry.outcome = "done";
    write_entry(store_options_, entry);
    return report;
  }

  Duration lease_{};

  static void add_retention(Report& report, const store::Retention& retention) {
    report["keep_finished"] = store::format_span(retention.finished);
    report["keep_keys"] = store::format_span(retention.keys);
    report["keep_audit"] = store::format_span(retention.audit);
  }

 private:
  void print(const Report& report) const {
    const auto dump = [](const Report& value) {
      return value.dump(-1, ' ', false, Report::error_handler_t::replace);
    };
    if (json_) return fmt::print("{}\n", dump(report));
    for (const auto& [name, value] : report.items()) {
      fmt::print("{:<14} {}\n", name, value.is_string() ? value.get<std::string>() : dump(value));
    }
  }

  std::string url_;
  KeySource source_;
  store::Options store_options_;
  bool json_ = false;
};

class ShowStore : public StoreCommand {
  Report act(store::Store& store) override {
    Report report{{"store", store.location()}, {"identity", store.identity()}};
    report["format"] = store.outdated() ? "of the previous release" : "current";
    add_retention(report, store::read_retention(store));
    Report names = Report::array();
    Report levels = Report::object();
    const std::string prefix = store::node_lease("");
    for (const store::Lease& lease : store.leases()) {
      names.push_back(lease.name);
      if (lease.name.starts_with(prefix)) levels[lease.name.substr(prefix.size())] = lease.level;
    }
    report["leases"] = std::move(names);
    report["feature_levels"] = std::move(levels);
    for (const store::Tally& tally : store.tally()) {
      const std::string state(to_string(std::max(tally.state, store::State::waiting)));
      report[state] = report.value(state, std::int64_t{0}) + tally.count;
    }
    return report;
  }
};

class RenewStoreIdentity : public StoreCommand {
  Report act(store::Store& store) override {
    refuse_if_in_use(store);
    const std::string previous = store.identity();
    return recorded({.action = "store/new-identity", .detail = "previous=" + previous}, [&] {
      return Report{{"store", store.location()},
                    {"previous", previous},
                    {"identity", store.renew_identity()}};
    });
  }

  /// Throws if a lease is renewed while this watches. A copy of a store holds the original's leases
  /// too, so only a renewal proves that a node uses it.
  void refuse_if_in_use(store::Store& store) const {
    const std::vector<store::Lease> before = store.leases();
    if (before.empty()) return;
    fmt::print(stderr, "covey: watching for one lease, to see that no node uses this store\n");
    // The previous release renews a long lease less often.
    const Duration watch = store.outdated() ? lease_ : store::default_lease_length;
    for (const TimePoint end = Clock::now() + watch; Clock::now() < end;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      for (const store::Lease& lease : store.leases()) {
        if (std::ranges::count(before, lease) > 0) continue;
        throw Error(fmt::format("{} is in use by {}; name the copy, or stop its nodes first",
                                store.location(), lease.name));
      }
    }
  }
};

class StoreRetention : public StoreCommand {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = StoreCommand::options();
    all.push_back({"--keep-finished", &finished_, "How long finished instances stay, such as 7d"});
    all.push_back({"--keep-keys", &keys_, "How long their keys stay taken, such as 400d"});
    all.push_back(
        {"--keep-audit", &audit_, "How long entries of the audit log stay, such as 400d"});
    all.push_back(
        {"--process", &process_, "Apply --keep-finished to this process; default undoes that"});
    return all;
  }

 private:
  Report act(store::Store& store) override {
    if (!process_.empty()) return act_on_process(store);
    const store::RetentionRequest request{span("--keep-finished", finished_),
                                          span("--keep-keys", keys_), span("--keep-audit", audit_)};
    std::vector<std::string> asked;
    if (request.finished) asked.push_back("keep-finished=" + finished_);
    if (request.keys) asked.push_back("keep-keys=" + keys_);
    if (request.audit) asked.push_back("keep-audit=" + audit_);
    if (asked.empty()) return report(store);
    return recorded({.action = store::retention_action, .detail = config::join(asked, " ")}, [&] {
      store::choose_retention(store, request);
      return report(store);
    });
  }

  Report act_on_process(store::Store& store) {
    if (finished_.empty() || !keys_.empty() || !audit_.empty())
      throw ConfigError("--process goes with --keep-finished alone");
    if (store.versions({process_}).empty() && !store.first_finished().contains(process_))
      throw ConfigError("the store has no process " + config::excerpt(process_));
    const auto time = finished_ == "default" ? std::nullopt : span("--keep-finished", finished_);
    const std::string detail = fmt::format("process={} keep-finished={}", process_, finished_);
    return recorded({.action = store::retention_action, .detail = detail}, [&] {
      store.edit_settings(
          [&](auto& settings) { store::choose_process_retention(settings, process_, time); });
      return report(store);
    });
  }

  static Report report(store::Store& store) {
    const store::ClusterSettings settings = store.settings();
    Report shown{{"store", store.location()}};
    add_retention(shown, store::retention_in(settings));
    for (const auto& [process, time] : store::process_retention(settings))
      shown["by_process"][process] = store::format_span(time);
    return shown;
  }

  static std::optional<store::Retention::Span> span(const std::string& option,
                                                    const std::string& text) {
    if (text.empty()) return std::nullopt;
    const store::Retention::Span value(option_milliseconds(option, text));
    if (value < std::chrono::seconds(1)) throw ConfigError(option + " is at least 1s");
    return value;
  }

  std::string process_;
  std::string finished_;
  std::string keys_;
  std::string audit_;
};

class BackUpStore : public Command {
 public:
  std::vector<Option> options() override {
    return {{"URL", &url_, "The store, which may be in use", true},
            {"FILE", &file_, "The backup, which must not exist yet", true}};
  }

  int run() override {
    store::back_up(existing_store(url_), file_);
    fmt::print("Wrote {}\n", file_);
    return 0;
  }

 private:
  std::string url_;
  std::string file_;
};

class RestoreStore : public Command {
 public:
  std::vector<Option> options() override {
    return {{"FILE", &file_, "The backup", true},
            {"URL", &url_, "The store to replace; nodes that use it will stop", true}};
  }

  int run() override {
    const store::Options options = existing_store(url_);
    store::restore(file_, options);
    fmt::print("Restored {}\n", file_);
    // The restore replaces the audit log too, so an entry that was stored first would be lost.
    AuditEntry entry{.action = "store/restore", .detail = "file=" + file_, .outcome = "done"};
    write_entry(options, entry);
    return 0;
  }

 private:
  std::string file_;
  std::string url_;
};

const Registered<BackUpStore> back_up_store("store backup",
                                            "Write a whole, consistent copy of a SQLite store");
const Registered<RestoreStore> restore_store("store restore",
                                             "Replace a SQLite store with a backup");
const Registered<StoreRetention> store_retention(
    "store retention", "Show or change how long the cluster keeps finished work");
const Registered<ShowStore> show_store("store show", "Show a store's identity, leases and counts");
const Registered<RenewStoreIdentity> renew_store_identity(
    "store new-identity", "Give a copied store an identity of its own, and so its own cluster");

}  // namespace
}  // namespace covey::tool
