#pragma once

#include <unistd.h>

#include <string>
#include <system_error>
#include <utility>

#include "covey/error.h"

namespace covey {

/// Returns the result of a system call, or throws the cause of its failure.
template <typename Result>
Result checked(Result result, const char* call) {
  if (result < 0) throw Error(std::string(call) + ": " + std::generic_category().message(errno));
  return result;
}

/// Owns a file descriptor, and closes it when it is destroyed.
class OwnedDescriptor {
 public:
  explicit OwnedDescriptor(int descriptor) : descriptor_(descriptor) {}
  OwnedDescriptor(OwnedDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~OwnedDescriptor() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace covey
