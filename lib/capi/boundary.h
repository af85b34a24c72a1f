#pragma once

#include <string_view>
#include <type_traits>

#include "covey/channel.h"
#include "covey/covey.h"

struct covey_channel : covey::Channel {
  using Channel::Channel;
};

struct covey_options {
  covey::ChannelOptions value;
  void* user = nullptr;
};

// What crosses between C and C++. Members, views and messages cross as they are, under another
// type.
namespace covey::capi {

inline const covey_member* handle(const Member* member) {
  return reinterpret_cast<const covey_member*>(member);
}
inline const covey_view* handle(const View* view) {
  return reinterpret_cast<const covey_view*>(view);
}
inline const covey_message* handle(const Message* message) {
  return reinterpret_cast<const covey_message*>(message);
}

inline const Member* object(const covey_member* member) {
  return reinterpret_cast<const Member*>(member);
}
inline const View* object(const covey_view* view) {
  return reinterpret_cast<const View*>(view);
}
inline const Message* object(const covey_message* message) {
  return reinterpret_cast<const Message*>(message);
}

/// Milliseconds, of which a negative number never passes.
inline Duration patience(int64_t milliseconds) {
  constexpr auto longest = Duration::max();
  const bool endless = milliseconds < 0 || milliseconds > longest / std::chrono::milliseconds(1);
  return endless ? longest : std::chrono::milliseconds(milliseconds);
}

/// These two also set the thread's last error.
covey_status report(Status status) noexcept;
covey_status report_exception() noexcept;
/// Sets the thread's last error, and returns the status.
covey_status fail(covey_status status, std::string_view why) noexcept;

/// Runs `work`, which gives a `Status` or nothing, and lets no exception out.
template <typename Work>
covey_status guarded(Work work) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return COVEY_OK;
    } else {
      return report(work());
    }
  } catch (...) {
    return report_exception();
  }
}

[[noreturn]] void refuse_null(const char* name);

/// Throws `ConfigError` for null.
template <typename T>
T* required(T* argument, const char* name) {
  if (argument == nullptr) refuse_null(name);
  return argument;
}

}  // namespace covey::capi
