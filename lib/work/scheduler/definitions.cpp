#include "scheduler/definitions.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "scheduler/cluster_rules.h"

namespace covey::scheduler {
namespace {

constexpr Duration version_read_interval = std::chrono::seconds(1);
/// A version that an instance needs is asked for sooner, but not in a tight loop.
constexpr Duration version_retry_pause = std::chrono::milliseconds(100);

}  // namespace

Definitions::Definitions(const Settings& settings, Catalog catalog,
                         const runtime::LeaseKeeper& lease, Host& host, runtime::Action changed)
    : versions(settings.node, settings.site, std::make_shared<const Catalog>(std::move(catalog))),
      settings_(settings),
      lease_(lease),
      host_(host),
      changed_(std::move(changed)),
      proposed_(versions.catalog()) {}

void Definitions::advance() {
  if (busy_) return;
  const TimePoint now = host_.now();
  if (proposed_ || lease_.fence()->token != declared_token_) {
    if (now >= next_declaration_) declare();
  } else if (now >= next_read_ || (!wanted_.empty() && now - last_read_ >= version_retry_pause)) {
    read();
  }
}

void Definitions::declare() {
  busy_ = true;
  const std::shared_ptr<const Catalog> catalog = proposed_ ? proposed_ : versions.catalog();
  const auto read = std::make_shared<std::vector<store::Version>>();
  host_.with_store(
      Lane::chores,
      [catalog, read, node = settings_.node, holder = lease_.holder(),
       after = revision_](store::Store& store) {
        declare_rules(store, *catalog, node);
        store.declare(node, holder, process::versions_to_declare(store, *catalog, node));
        *read = store.versions({.after_revision = after});
      },
      [this, catalog, read, token = lease_.fence()->token](const StoreResult& result) {
        busy_ = false;
        trouble_ = result.error;
        if (!result.ok()) {
          next_declaration_ = host_.now() + version_retry_pause;
          return;
        }
        declared_token_ = token;
        if (proposed_ == catalog) proposed_.reset();
        versions.set_catalog(catalog);
        learn_all(*read);
        next_read_ = {};
        changed_();
      });
}

void Definitions::compare(store::Store& store, const ProcessDefinition& process,
                          const std::string& node, Reading& reading) {
  std::vector<store::Version> stored = store.versions({process.name});
  const std::vector<store::Declaration> declarations = store.declarations(process.name);
  for (const store::Version& version : stored) reading.abandoned.insert(version.id);
  for (const store::Declaration& each : declarations) reading.abandoned.erase(each.version);
  const store::Version own = process::version_of(process, node);
  const auto newer = process::newer_version(std::move(stored), declarations, own.id);
  if (!newer) return;
  reading.newer[process.name] = newer->id;
  if (process::graph_of(*newer).covers(process::graph_of(own))) return;
  const char* const cause = newer->deployed > 0 ? "as that is deployed"
                                                : "though this node's settings give an earlier one";
  reading.warnings.push_back(
      fmt::format("new instances of {0} take its version {1} if the running nodes have its steps, "
                  "{2}; see: covey process versions {0}",
                  process.name, newer->number, cause));
}

void Definitions::read() {
  busy_ = true;
  const auto reading = std::make_shared<Reading>();
  const store::VersionFilter filter{.after_revision = revision_,
                                    .wanted = {wanted_.begin(), wanted_.end()}};
  host_.with_store(
      Lane::chores,
      [reading, filter, catalog = versions.catalog(), superseded = versions.superseded(),
       node = settings_.node](store::Store& store) {
        reading->versions = store.versions(filter);
        for (const std::string& name : superseded)
          compare(store, catalog->at(name), node, *reading);
      },
      [this, reading, filter](const StoreResult& result) {
        busy_ = false;
        last_read_ = host_.now();
        next_read_ = last_read_ + version_read_interval;
        for (const store::VersionId id : filter.wanted) wanted_.erase(id);
        for (const std::string& warning : reading->warnings) {
          if (std::ranges::count(warnings_, warning) == 0) host_.log(LogLevel::warning, warning);
        }
        if (result.ok()) warnings_ = std::move(reading->warnings);
        const bool abandoned = result.ok() && versions.set_abandoned(std::move(reading->abandoned));
        if (result.ok()) versions.set_newer(std::move(reading->newer));
        if (learn_all(reading->versions) || abandoned) changed_();
      });
}

bool Definitions::learn_all(const std::vector<store::Version>& read) {
  bool any = false;
  for (const store::Version& version : read) {
    revision_ = std::max(revision_, version.revision);
    try {
      any = versions.learn(version) || any;
    } catch (const Error& damage) {
      host_.log(LogLevel::error, fmt::format("{}; its instances wait", damage.what()));
    }
  }
  return any;
}

void Definitions::learn(const store::Version& version) {
  if (versions.learn(version)) changed_();
}

Binding Definitions::bind(const store::Instance& row) {
  const process::Position position = process::decode_position(row.position);
  const process::Position& leading = process::leading_branch(position);
  const process::Versions::Definition own = versions.find(row.process, row.version);
  if (!own) want(row.version);
  if (!own || !own->flow) return {own, nullptr, own, leading.step};
  for (const store::VersionId id : process::inline_versions(position)) {
    want(id);
    if (!versions.knows(id)) return {};
  }
  const std::shared_ptr<const process::Library> library = versions.library(row.process);
  return {own, library, leading.within == 0 ? own : library->version(leading.within), leading.step};
}

void Definitions::want(store::VersionId id) {
  if (id != 0 && !versions.knows(id)) wanted_.insert(id);
}

}  // namespace covey::scheduler
