#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace covey::agents {

/// A message by which another application asks for a pass.
struct GetJobsMessage {
  /// The criteria that Sterling's form names for this one run. A pass cannot take any.
  std::vector<std::string> criteria;
};

/// Recognises the word `getJobs`, and Sterling's XML with `<MessageXml Action="Get">`.
std::optional<GetJobsMessage> read_get_jobs_message(std::string_view body);

}  // namespace covey::agents
