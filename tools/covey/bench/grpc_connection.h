#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/owned_descriptor.h"
#include "covey/clock.h"

struct nghttp2_session;

namespace covey::tool {

/// Unary gRPC calls over one connection to a port on loopback. Calls overlap, as with a gRPC
/// library.
class GrpcConnection {
 public:
  /// Gets the answer, which is empty if the call failed.
  using Done = std::function<void(const std::string& answer)>;

  /// Throws `Error` if nothing listens there.
  explicit GrpcConnection(std::uint16_t port);

  void start(const std::string& method, const std::string& request, Done done);
  /// Sends and receives until `finished` holds, or the deadline passes.
  void run(TimePoint deadline, const std::function<bool()>& finished);
  /// Starts a call, and waits for it. The answer is empty if the timeout passes.
  std::string call(const std::string& method, const std::string& request, Duration timeout);

 private:
  struct Call {
    std::string unsent;
    std::string received;
    Done done;
  };

  void flush();

  OwnedDescriptor socket_;
  std::map<std::int32_t, Call> calls_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
};

}  // namespace covey::tool
