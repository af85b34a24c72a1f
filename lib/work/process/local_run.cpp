#include "process/local_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "process/files.h"
#include "process/stored_data.h"
#include "process/task.h"
#include "process/versions.h"
#include "runtime/worker_pool.h"
#include "store/backend.h"

namespace covey::process {
namespace {

using store::State;

constexpr const char* local_node = "local";
constexpr int steps_per_turn = 100;
/// A process that starts itself would fill the memory.
constexpr store::InstanceId most_instances = 100'000;

std::shared_ptr<const Catalog> without_pins(Catalog catalog) {
  const auto unpin = [](auto& each) { each.mandatory_nodes = each.preferred_nodes = {}; };
  for (auto& [name, process] : catalog) {
    unpin(process);
    std::ranges::for_each(process.steps, unpin);
  }
  for (auto* steps : {&catalog.steps, &catalog.participants}) {
    for (auto& [name, step] : *steps) unpin(step);
  }
  return std::make_shared<const Catalog>(std::move(catalog));
}

class LocalRun final : private runtime::WorkerHost {
 public:
  LocalRun(Catalog catalog, CollectedFiles& collected)
      : versions_(local_node, "", without_pins(std::move(catalog))), collected_(collected) {
    store_.declare(local_node, "", versions_to_declare(store_, *versions_.catalog(), local_node));
    for (const store::Version& each : store_.versions({})) versions_.learn(each);
  }

  LocalResult run(const std::string& process, const std::string& label, Bytes document) {
    store::Transaction first;
    first.submissions.push_back({{.process = process,
                                  .label = label,
                                  .owner = local_node,
                                  .version = versions_.own(process)},
                                 std::move(document)});
    const store::InstanceId id = store_.commit(first).submissions.front().instance.id;
    while (take_turns()) {
    }
    const store::DocumentId result = store_.find(id)->document;
    return {stored_process_data(store_, id).value(), store_.documents({&result, 1}).front().value(),
            store_.history(id), failures(id)};
  }

 private:
  TimePoint now() const override { return Clock::now(); }
  void run_together(const std::vector<runtime::Action>& actions) const override {
    pool_.run_together(actions);
  }

  /// Gives each instance that can run one turn. Returns false if none ever will again.
  bool take_turns() {
    store::WallTime next = store::never;
    for (const store::Instance& row :
         store_.list({.states = {State::sleeping, State::waiting}}, {.limit = SIZE_MAX})) {
      if (row.id > most_instances)
        throw Error(fmt::format("over {} instances were started", most_instances));
      const bool is_due = row.not_before <= store::wall_time();
      next = std::min(next, row.not_before);
      if (is_due) take_turn(store_.find(row.id).value());
    }
    if (next == store::never) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(next - store::wall_time()));
    return true;
  }

  void take_turn(store::Instance row) {
    const Versions::Definition process = versions_.find(row.process, row.version);
    std::vector<store::DocumentId> ids{row.document};
    for (const store::Attachment& each : store::links_of(row).attachments) ids.push_back(each.id);
    const std::vector<std::optional<Bytes>> documents = store_.documents(ids);
    ++row.attempts;
    Task task{.row = &row,
              .process = process.get(),
              .cancelled = &cancelled_,
              .library = versions_.library(row.process),
              .document = documents.front().value(),
              .steps_allowed = steps_per_turn,
              .time_allowed = std::chrono::seconds(1),
              .wall_time = store::wall_time(),
              .prepared = now(),
              .collected = &collected_};
    for (const std::optional<Bytes>& each : std::span(documents).subspan(1))
      task.attachments.push_back(each.value());
    perform(task, local_node, *this);
    if (std::string cause = why_stuck(task); !cause.empty()) {
      task.change.instance.state = State::halted;
      task.change.instance.error = std::move(cause);
    }
    store::Transaction transaction{.changes = {std::move(task.change)}};
    store_.commit(transaction);
  }

  static std::string why_stuck(const Task& task) {
    if (!store::is_active(task.change.instance.state)) return {};
    const Position position = decode_position(task.change.instance.position);
    const Position& at = leading_branch(position);
    const ProcessDefinition& process =
        at.within == 0 ? *task.process : *task.library->version(at.within);
    const std::string place = process.describe(at.step);
    if (task.obstacle) return fmt::format("{}: {}", place, task.obstacle->cause);
    if (at.wait.reason.starts_with(postponement))
      return fmt::format("{}: {}", place, at.wait.reason.substr(postponement.size()));
    if (process.can_run(at.step)) return {};
    return fmt::format("{0}: {1} needs binding; set service.{1}.type, or step.{1}.command", place,
                       process.steps[at.step].name);
  }

  std::vector<std::string> failures(store::InstanceId first) {
    std::vector<std::string> found;
    std::vector<store::Instance> rows = store_.list({.states = {State::halted}});
    // Where one has halted, that is why the others wait.
    if (rows.empty()) rows = store_.list({.states = {State::sleeping}});
    for (const store::Instance& row : rows) {
      const std::string who = row.id == first ? row.process : "its child " + row.process;
      const Position position = decode_position(row.position);
      found.push_back(
          row.state == State::halted
              ? fmt::format("{} has halted: {}", who, row.error)
              : fmt::format("{} {} for ever", who, leading_branch(position).wait.reason));
    }
    return found;
  }

  store::Store store_{store::open_memory(local_node, 1)};
  Versions versions_;
  CollectedFiles& collected_;
  runtime::WorkerPool pool_{0};
  const std::atomic<bool> cancelled_{false};
};

}  // namespace

LocalResult run_locally(Catalog catalog, const std::string& process, const std::string& label,
                        Bytes document, CollectedFiles& collected) {
  return LocalRun(std::move(catalog), collected).run(process, label, std::move(document));
}

}  // namespace covey::process
