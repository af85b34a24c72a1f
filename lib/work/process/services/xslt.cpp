// Sterling's XSLT service.
#include <fmt/core.h>

#include "config/text.h"
#include "process/files.h"
#include "process/services/call.h"
#include "process/services/types.h"
#include "process/xml/stylesheet.h"

namespace covey::process::services {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<const xml::Stylesheet> stylesheet_of(const Call& call) {
  const fs::path folder = call.setting("folder");
  if (folder.empty()) throw Fault(fmt::format("service.{}.folder is not set", call.step.name));
  const std::string name = checked_file_name(call.required("xslt_name"));
  static FileCache<xml::Stylesheet> cache;
  for (const char* ending : {"", ".xslt", ".xsl"}) {
    const fs::path file = folder / (name + ending);
    if (!is_regular_file(file)) continue;
    const auto read = [](const fs::path& path) {
      return std::make_shared<const xml::Stylesheet>(path);
    };
    const std::shared_ptr<const xml::Stylesheet> cached = cache.get(file, read);
    // The cache does not watch the files that a stylesheet includes.
    return cached->includes_others() ? read(file) : cached;
  }
  throw PassingFault(
      fmt::format("there is no stylesheet {} in {}", config::excerpt(name), folder.string()));
}

Bytes input_of(Call& call) {
  if (call.choice("xml_input_from", {"primarydoc", "procdata"}) == "primarydoc")
    return call.primary().content;
  return Bytes(xml::document_of({call.selected("input_pd_xpath").front()}, "", false));
}

/// `additional_xslt_params` is `a=1,b=2`.
std::map<std::string, std::string> parameters_of(const Call& call) {
  std::map<std::string, std::string> parameters;
  for (const std::string& pair : config::split(call.text("additional_xslt_params"), ",")) {
    const std::size_t equals = pair.find('=');
    if (equals == pair.npos) throw Fault("additional_xslt_params is to be written as a=1,b=2");
    parameters[std::string(config::trim(pair.substr(0, equals)))] = pair.substr(equals + 1);
  }
  return parameters;
}

}  // namespace

void xslt(Call& call) {
  if (config::lower(call.text("xml_input_validation", "no")) != "no")
    throw Fault("xml_input_validation is not supported; set it to NO");
  const std::shared_ptr<const xml::Stylesheet> stylesheet = stylesheet_of(call);
  call.reply_document({"", stylesheet->media_type(),
                       Bytes(stylesheet->apply(input_of(call).view(), parameters_of(call)))});
}

}  // namespace covey::process::services
