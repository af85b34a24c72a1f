#include <fmt/core.h>

#include "bpml/files.h"
#include "process/bpml/bindings.h"
#include "process/files.h"
#include "process/local_run.h"

namespace covey::tool {
namespace {

namespace fs = std::filesystem;

class RunProcess : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = keys_.options();
    all.push_back({"--output", &output_, "Write the last primary document to this file"});
    all.push_back({"--history", &history_, "Print each step to standard error"});
    all.push_back({"FILE", &file_, "The BPML file; it may call the others in its folder", true});
    all.push_back({"DOCUMENT", &document_, "The file that is its primary document"});
    return all;
  }

  int run() override {
    process::CollectedFiles collected;
    const process::LocalResult result =
        process::run_locally(catalog(), fs::path(file_).stem(), fs::path(document_).filename(),
                             read_document(), collected);
    if (history_) print_history(result.history);
    fmt::print("{}", result.process_data);
    std::fflush(stdout);
    for (const std::string& failure : result.failures) fmt::print(stderr, "covey: {}\n", failure);
    if (!result.failures.empty()) return 1;
    if (!output_.empty()) process::replace_file(fs::absolute(output_), result.document.view());
    collected.delete_all();
    return 0;
  }

 private:
  process::Catalog catalog() const {
    const process::bpml::Reading reading = process::bpml::read_file(file_);
    if (!reading.flow) throw ConfigError(reading.errors(file_));
    config::Settings keys = keys_.load();
    process::Catalog catalog = read_catalog(keys);
    keys.check();
    const auto add = [&](const fs::path& file, const process::bpml::Reading& read) {
      process::ProcessDefinition& process = catalog[file.stem()];
      process.name = file.stem();
      catalog.set_flow(process, read.flow);
    };
    add(file_, reading);
    print_doubts(reading.findings);
    print_doubts(process::bpml::check_bindings(*reading.flow, catalog, {}));
    if (!process::bpml::calls_others(*reading.flow, catalog)) return catalog;
    for (const fs::path& other : process::bpml::files_in(fs::absolute(file_).parent_path())) {
      if (catalog.contains(other.stem().string())) continue;
      const process::bpml::Reading read = process::bpml::read_file(other);
      read.flow ? add(other, read)
                : fmt::print(stderr, "covey: left out: {}\n", read.errors(other));
    }
    return catalog;
  }

  void print_doubts(const std::vector<process::bpml::Finding>& findings) const {
    for (const process::bpml::Finding& each : findings) {
      if (each.kind == process::bpml::Finding::Kind::doubtful)
        fmt::print(stderr, "{}:{}: doubtful: {}\n", file_, each.line, each.text);
    }
  }

  Bytes read_document() const {
    try {
      return document_.empty() ? Bytes()
                               : Bytes(process::read_file(document_, store::max_document_bytes));
    } catch (const std::exception& error) {
      throw ConfigError(error.what());
    }
  }

  static void print_history(const std::vector<store::Event>& history) {
    for (const store::Event& each : history)
      fmt::print(stderr, "{}: {}{}{}\n", each.step, each.outcome, each.detail.empty() ? "" : " ",
                 each.detail);
  }

  KeySource keys_;
  std::string file_;
  std::string document_;
  std::string output_;
  bool history_ = false;
};

const Registered<RunProcess> run_process(
    "process run", "Run a BPML file with no cluster, and print its process data");

}  // namespace
}  // namespace covey::tool
