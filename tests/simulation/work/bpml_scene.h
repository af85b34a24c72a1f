#pragma once

#include <fmt/core.h>

#include "process/bpml/reader.h"
#include "process/stored_data.h"
#include "scene.h"

namespace covey::test {

inline std::string operation(const std::string& participant, const std::string& assigns = {}) {
  return fmt::format(R"(<operation><participant name="{}"/>
    <output message="out"><assign to="." from="*"/>{}</output>
    <input message="in"><assign to="." from="*"/></input></operation>)",
                     participant, assigns);
}

inline std::string constant(const std::string& to, const std::string& text) {
  return fmt::format(R"(<assign to="{}">{}</assign>)", to, text);
}

inline std::string sleeping(int milliseconds) {
  return operation("SleepService", constant("MSEC_SLEEP_INTERVAL", std::to_string(milliseconds)));
}

inline std::string invoking(const std::string& process, const std::string& mode) {
  return operation("InvokeSubProcessService",
                   constant("WFD_NAME", process) + constant("INVOKE_MODE", mode));
}

/// A cluster for BPML. Its participant `work` adds a letter to the document, and gives its length.
struct BpmlScene : Scene {
  explicit BpmlScene(std::uint64_t seed = 1) : Scene(seed) {
    catalog.clear();
    settings.lease = 500ms;
    process::StepDefinition& work = catalog.participants["work"] = {
        "work", [](const StepContext& step) {
          (*step.results)["length"] = std::to_string(step.document.size());
          return Bytes(std::string(step.document.view()) + "w");
        }};
    work.in_process = false;
  }

  process::ProcessDefinition& define_bpml(const std::string& name, const std::string& content) {
    const process::bpml::Reading reading =
        process::bpml::read("<process>" + content + "</process>");
    REQUIRE_MESSAGE(reading.flow, reading.errors(name) << content);
    process::ProcessDefinition& process = catalog[name] = {name};
    process.recovery = store::Recovery::resume;
    catalog.set_flow(process, reading.flow);
    return process;
  }

  bool settle() {
    return run_until(
        [&] { return count(State::sleeping) + count(State::waiting) + count(State::running) == 0; },
        1h);
  }
  std::string data(InstanceId id) {
    return process::stored_process_data(stores.front(), id).value();
  }
};

}  // namespace covey::test
