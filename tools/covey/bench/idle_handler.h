#pragma once

#include <string>
#include <thread>

#include "base/owned_descriptor.h"

namespace covey::tool {

/// An HTTP server on loopback that reads each request and answers 204, with a thread for each
/// connection. Its clients must close their connections before it is destroyed.
class IdleHandler {
 public:
  IdleHandler();
  ~IdleHandler();
  IdleHandler(const IdleHandler&) = delete;
  IdleHandler& operator=(const IdleHandler&) = delete;

  const std::string& url() const { return url_; }

 private:
  const OwnedDescriptor listener_;
  std::string url_;
  std::jthread acceptor_;
};

}  // namespace covey::tool
