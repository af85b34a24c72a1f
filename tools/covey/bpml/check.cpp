#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "bpml/files.h"
#include "client/display.h"
#include "client/node_client.h"
#include "process/bpml/bindings.h"

namespace covey::tool {
namespace {

using process::bpml::Finding;

constexpr std::array finding_kinds{"wrong", "doubtful", "unbound"};

struct CheckedFile {
  std::filesystem::path path;
  process::bpml::Reading reading;

  bool has(Finding::Kind kind) const {
    return std::ranges::count(reading.findings, kind, &Finding::kind) > 0;
  }
};

class CheckProcesses : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = keys_.options();
    all.push_back({"--json", &json_, "Print JSON"});
    all.push_back({"FILE", &paths_, "A BPML file, or a folder of them", true});
    return all;
  }

  int run() override {
    config::Settings keys = keys_.load();
    const std::vector<CheckedFile> files = check(read_catalog(keys));
    for (const CheckedFile& file : files) print_findings(file);
    json_ ? print_json(as_json(files)) : print_summary(files);
    keys.check();
    return std::ranges::all_of(files,
                               [](const CheckedFile& file) { return bool(file.reading.flow); })
               ? 0
               : 2;
  }

 private:
  std::vector<CheckedFile> check(const process::Catalog& catalog) const {
    std::vector<CheckedFile> files;
    std::set<std::string> callable = process::bpml::callable_names(catalog);
    for (const std::filesystem::path& path : bpml_files(paths_)) {
      const CheckedFile& file =
          files.emplace_back(CheckedFile{path, process::bpml::read_file(path)});
      if (file.reading.flow)
        callable.insert({path.stem(), process::bpml::title_of(*file.reading.flow)});
    }
    for (auto& [path, reading] : files) {
      if (!reading.flow) continue;
      std::ranges::move(process::bpml::check_bindings(*reading.flow, catalog, callable),
                        std::back_inserter(reading.findings));
      std::ranges::stable_sort(reading.findings, {}, &Finding::line);
    }
    return files;
  }

  void print_findings(const CheckedFile& file) const {
    for (const Finding& each : file.reading.findings) {
      const bool is_wrong = each.kind == Finding::Kind::wrong;
      if (json_ && !is_wrong) continue;
      std::fflush(stdout);
      fmt::print(is_wrong ? stderr : stdout, "{}:{}: {}: {}\n", file.path.string(), each.line,
                 finding_kinds.at(static_cast<std::size_t>(each.kind)), each.text);
    }
  }

  static void print_summary(const std::vector<CheckedFile>& files) {
    std::size_t wrong = 0;
    std::size_t unbound = 0;
    for (const CheckedFile& file : files) {
      wrong += file.reading.flow ? 0 : 1;
      unbound += file.has(Finding::Kind::unbound) ? 1 : 0;
    }
    fmt::print("Ready to run: {}. To be bound: {}. Wrong: {}.\n", files.size() - wrong - unbound,
               unbound, wrong);
  }

  static Json as_json(const std::vector<CheckedFile>& files) {
    Json all = Json::array();
    for (const auto& [path, reading] : files) {
      Json findings = Json::array();
      for (const Finding& each : reading.findings) {
        findings.push_back({{"line", each.line},
                            {"kind", finding_kinds.at(static_cast<std::size_t>(each.kind))},
                            {"text", each.text}});
      }
      all.push_back({{"file", path.string()},
                     {"process", path.stem().string()},
                     {"loads", bool(reading.flow)},
                     {"findings", std::move(findings)}});
    }
    return {{"files", std::move(all)}};
  }

  KeySource keys_;
  std::vector<std::string> paths_;
  bool json_ = false;
};

const Registered<CheckProcesses> check_processes(
    "process check", "Report what is wrong, doubtful or unbound in BPML files, and run nothing");

}  // namespace
}  // namespace covey::tool
