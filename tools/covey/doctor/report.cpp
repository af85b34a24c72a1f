#include "doctor/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "stack/layout.h"

namespace covey::tool::doctor {

void Report::fine(std::string text) {
  findings_.push_back({subject_, "ok", std::move(text)});
}

void Report::warn(std::string text, std::string remedy) {
  findings_.push_back({subject_, "warning", std::move(text), std::move(remedy)});
}

void Report::fail(std::string text, std::string remedy) {
  findings_.push_back({subject_, "problem", std::move(text), std::move(remedy)});
}

bool Report::has_problems() const {
  return std::ranges::count(findings_, "problem", &Finding::verdict) > 0;
}

void Report::print() const {
  std::string_view heading;
  for (const Finding& finding : findings_) {
    if (finding.subject != heading) fmt::print("{}\n", heading = finding.subject);
    print_wrapped(fmt::format("  {:<9}", finding.verdict), finding.text);
    if (!finding.remedy.empty()) print_wrapped(fmt::format("{:11}-> ", ""), finding.remedy);
  }
  fmt::print("\n{}\n", has_problems()
                           ? "Mend the first problem first; it may cause the others."
                           : "No problem is visible from this host. Run this on the others too.");
}

void Report::print_json() const {
  using Json = nlohmann::ordered_json;
  Json findings = Json::array();
  for (const auto& [subject, verdict, text, remedy] : findings_) {
    findings.push_back(
        {{"subject", subject}, {"verdict", verdict}, {"text", text}, {"remedy", remedy}});
  }
  fmt::print("{}\n",
             Json{{"findings", findings}}.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace covey::tool::doctor
