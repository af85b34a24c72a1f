#include "config/settings.h"
#include "config/templates.h"
#include "config/text.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace covey;
  return fuzz::read_or_refuse([&] {
    const std::string text = config::decode_text(fuzz::as_text(data, size), "input");
    config::TemplateVariables variables{.values = {{"A", "1"}}};
    std::vector<config::Remark> remarks;
    config::ParsedFile parsed = config::parse_template(text, "input", variables, remarks);
    config::Settings settings(std::move(parsed.properties), std::move(remarks));
    for (const std::string& key : settings.keys("b")) settings.boolean(key, false);
    for (const std::string& key : settings.keys("c")) settings.choice(key, "on", {"on", "off"});
    for (const std::string& key : settings.keys("d")) settings.duration(key, {});
    for (const std::string& key : settings.keys("i")) settings.integer(key, 0);
    for (const std::string& key : settings.keys("n")) settings.decimal(key, 0, -100, 100);
    for (const std::string& key : settings.keys("p")) settings.text(key);
    for (const std::string& key : settings.keys("s")) settings.size(key, 0);
    for (const config::KeyReport& key : settings.report()) key.to_string();
    settings.check();
  });
}
