#include <fmt/core.h>

#include <array>

#include "capi/boundary.h"
#include "covey/coordination.h"
#include "stack/inspection.h"

namespace covey::capi {
namespace {

/// Of a fixed size, so that reporting an error cannot fail.
thread_local std::array<char, 1024> last_error{};

covey_status status_of(CoordinationError::Kind kind) {
  switch (kind) {
    case CoordinationError::Kind::refused:
      return COVEY_INVALID;
    case CoordinationError::Kind::unavailable:
      return COVEY_UNAVAILABLE;
    case CoordinationError::Kind::uncertain:
      return COVEY_UNCERTAIN;
    case CoordinationError::Kind::closed:
      break;
  }
  return COVEY_CLOSED;
}

}  // namespace

covey_status fail(covey_status status, std::string_view why) noexcept {
  last_error[why.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

covey_status report(Status status) noexcept {
  switch (status) {
    case Status::ok:
      return COVEY_OK;
    case Status::full:
      return fail(COVEY_FULL, "there is no room now, and the call may not wait");
    case Status::timed_out:
      return fail(COVEY_TIMED_OUT, "the timeout passed");
    case Status::not_member:
      return fail(COVEY_NOT_MEMBER,
                  "the addressee is not in the view; the whole group is COVEY_EVERYONE, not 0");
    case Status::too_large:
      return fail(COVEY_TOO_LARGE, "the message or metadata is over the size limit");
    case Status::would_deadlock:
      return fail(COVEY_WOULD_DEADLOCK, "the call would wait for its own thread");
    case Status::closed:
      break;
  }
  return fail(COVEY_CLOSED, "the channel is closed");
}

covey_status report_exception() noexcept {
  try {
    throw;
  } catch (const CoordinationError& error) {
    return fail(status_of(error.kind()), error.what());
  } catch (const ConfigError& error) {
    return fail(COVEY_INVALID, error.what());
  } catch (const std::exception& error) {
    return fail(COVEY_FAILED, error.what());
  } catch (...) {
    return fail(COVEY_FAILED, "an exception of an unknown type");
  }
}

void refuse_null(const char* name) {
  throw ConfigError(fmt::format("{} is null", name));
}

}  // namespace covey::capi

const char* covey_version() {
  return covey::release_version();
}

const char* covey_last_error() {
  return covey::capi::last_error.data();
}
