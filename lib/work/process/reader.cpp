#include "process/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/text.h"
#include "covey/error.h"
#include "process/bpml/reader.h"
#include "process/flow.h"
#include "process/rule_reader.h"
#include "process/step_reader.h"

namespace covey::process {
namespace {

constexpr std::size_t most_steps = 1000;

class ProcessReader {
 public:
  ProcessReader(config::Settings& keys, StepReader& steps, std::vector<Note>& notes)
      : keys_(keys), steps_(steps), notes_(notes) {}

  Catalog read() && {
    for (const std::string& key : keys_.keys("process.")) {
      const std::string name = subject_of(key);
      if (name.empty() || !keys_.has(key)) continue;
      if (key.ends_with(".steps")) add_list(name);
      if (key.ends_with(".bpml")) add_file(name, key, keys_.text(key));
    }
    add_folder();
    steps_.read_the_rest(catalog_, called_);
    for (auto& [name, flow] : flows_) catalog_.set_flow(catalog_.at(name), std::move(flow));
    note_unbound();
    catalog_.properties_folder = keys_.text("process.properties");
    read_rules(keys_, catalog_);
    steps_.explain_unused_steps(catalog_);
    explain_unused_processes();
    return std::move(catalog_);
  }

 private:
  /// Reads the keys that every process has.
  ProcessDefinition& add(const std::string& name, const std::string& key) {
    if (catalog_.contains(name))
      keys_.reject(key, "a process has steps or one BPML file, and " + config::excerpt(name) +
                            " has two of these");
    const std::string prefix = "process." + name + ".";
    ProcessDefinition& process = catalog_[name] = {name};
    check_storable(keys_, key, name);
    process.queue =
        static_cast<int>(keys_.integer(prefix + "queue", process.queue, 1, queue_count));
    process.weight = static_cast<int>(keys_.integer(prefix + "weight", process.weight, 1, 9));
    const auto& levels = recovery_levels();
    const std::string level = keys_.choice(prefix + "recovery", levels.front(), levels);
    process.recovery =
        static_cast<store::Recovery>(std::ranges::find(levels, level) - levels.begin());
    process.save_each_step =
        keys_.choice(prefix + "persistence", "step", {"step", "ends"}) == "step";

    process.mandatory_nodes = runtime::read_node_set(keys_, prefix + "mandatoryNode");
    process.preferred_nodes = runtime::read_node_set(keys_, prefix + "preferredNode");
    return process;
  }

  void add_list(const std::string& name) {
    const std::string key = "process." + name + ".steps";
    ProcessDefinition& process = add(name, key);
    for (const std::string& step_name : step_names(key)) {
      StepDefinition& step = process.steps.emplace_back(steps_.step_with_fault(step_name));
      process.place(step);
      if (step.on_fault) steps_.check_fault_pin(step);
    }
  }

  /// Returns what is wrong with the file, and rejects the key for it.
  std::string add_file(const std::string& name, const std::string& key,
                       const std::filesystem::path& file) {
    add(name, key);
    const bpml::Reading reading = bpml::read_file(file);
    std::string errors = reading.errors(file);
    if (!reading.flow) keys_.reject(key, errors);
    if (!reading.flow) return errors;
    for (const stored::Graph::Node& node : reading.flow->graph().nodes())
      called_.insert(node.step());
    flows_[name] = reading.flow;
    return {};
  }

  void add_folder() {
    const std::string key = "process.folder";
    const std::string folder = keys_.text(key);
    if (folder.empty()) return;
    try {
      std::vector<std::string> errors;
      const std::vector<std::filesystem::path> files = bpml::files_in(folder);
      for (const std::filesystem::path& file : files) {
        // A key of its own may put another file in this one's place.
        if (keys_.has(fmt::format("process.{}.bpml", file.stem().string()))) continue;
        if (std::string error = add_file(file.stem(), key, file); !error.empty())
          errors.push_back(std::move(error));
      }
      if (!errors.empty()) keys_.reject(key, config::join(errors, "\n"));
      if (files.empty())
        notes_.push_back({Note::Severity::warning, "process.folder has no .bpml file"});
    } catch (const ConfigError& error) {
      keys_.reject(key, error.what());
    }
  }

  void note_unbound() {
    for (const std::string& name : called_) {
      if (catalog_.participant(name).is_available()) continue;
      notes_.push_back(
          {Note::Severity::info,
           fmt::format("the participant {0} has no service.{0}.type or step.{0}.command "
                       "here, so only other nodes can run it",
                       name)});
    }
  }

  void explain_unused_processes() {
    std::vector<std::string> processes;
    for (const auto& [name, process] : catalog_) processes.push_back(name);
    for (const std::string& key : keys_.keys("process.")) {
      const std::string name = subject_of(key);
      if (name.empty() || catalog_.contains(name)) continue;
      const std::string steps_key = "process." + name + ".steps";
      // An override may blank a process's steps or file in order to take it out.
      const bool blanked =
          !keys_.keys(steps_key).empty() || !keys_.keys("process." + name + ".bpml").empty();
      const std::string meant = blanked ? "" : config::closest(name, processes);
      if (!meant.empty() || !is_keeping_key(key)) {
        explain_unused(keys_, key, config::excerpt(steps_key) + " is not set, nor is a BPML file",
                       meant);
        continue;
      }
      check_storable(keys_, key, name);
      notes_.push_back({Note::Severity::warning,
                        fmt::format("{}: this node defines no process of that name, so the key "
                                    "holds only for one that is deployed or defined elsewhere",
                                    config::excerpt(key))});
    }
  }

  std::vector<std::string> step_names(const std::string& key) {
    std::vector<std::string> names = config::split(keys_.text(key), ",");
    if (names.empty() || names.size() > most_steps) {
      keys_.reject(key, fmt::format("expected 1 to {} step names", most_steps));
      return {};
    }
    for (const std::string& name : names) {
      check_storable(keys_, key, name);
      if (std::ranges::none_of(name, config::is_space)) continue;
      keys_.reject(key, fmt::format("'{}' is no step name; separate names with commas, and give a "
                                    "remark a line of its own",
                                    config::excerpt(name)));
    }
    return names;
  }

  config::Settings& keys_;
  StepReader& steps_;
  std::vector<Note>& notes_;
  Catalog catalog_;
  std::map<std::string, std::shared_ptr<const Flow>> flows_;
  std::set<std::string> called_;  ///< The participants of the flows.
};

}  // namespace

const std::vector<std::string>& recovery_levels() {
  static const std::vector<std::string> levels{"manual", "resume", "restart", "terminate"};
  return levels;
}

Catalog read_processes(config::Settings& keys, const Extensions& extensions,
                       std::shared_ptr<const runtime::SecretVariables> secrets,
                       std::vector<Note>& notes) {
  StepReader steps(keys, extensions, std::move(secrets), notes);
  return ProcessReader(keys, steps, notes).read();
}

}  // namespace covey::process
