#include "agents/queues/get_jobs_message.h"

#include <pugixml.hpp>

#include "config/text.h"

namespace covey::agents {
namespace {

constexpr std::size_t max_get_jobs_bytes = std::size_t{64} << 10;

pugi::xml_node find_element(const pugi::xml_document& document, std::string_view name) {
  return document.find_node([&](const pugi::xml_node& node) { return node.name() == name; });
}

}  // namespace

std::optional<GetJobsMessage> read_get_jobs_message(std::string_view body) {
  if (body.size() > max_get_jobs_bytes) return {};
  if (config::lower(config::trim(body)) == "getjobs") return GetJobsMessage{};
  pugi::xml_document document;
  if (!document.load_buffer(body.data(), body.size())) return {};
  const pugi::xml_node request = find_element(document, "MessageXml");
  if (std::string_view(request.attribute("Action").value()) != "Get") return {};
  // Only an agent of Sterling's own posts the last key, to go on with a pass that it has begun.
  if (!find_element(document, "LastMessage").first_child().empty()) return {};
  GetJobsMessage message;
  for (const pugi::xml_attribute& attribute : request.attributes()) {
    const std::string name = attribute.name();
    if (name != "Action" && *attribute.value() != '\0') message.criteria.push_back(name);
  }
  return message;
}

}  // namespace covey::agents
