#pragma once

#include <asio/io_context.hpp>
#include <set>
#include <vector>

#include "http/server/connection.h"

namespace covey::http {

/// Accepts connections and owns them. At its limit, or when the process is out of descriptors, it
/// closes the connection that has waited longest for its caller, so a new caller always gets an
/// answer. All of it but the constructor runs on the server's loop thread.
class Acceptor {
 public:
  /// Returns how many connections a server may hold: most descriptors are left to the node's work.
  static std::size_t connection_limit();

  /// Throws `Error` if it cannot listen. It sets the callbacks of `shared` itself.
  Acceptor(asio::io_context& loop, const node::AdminOptions& options, std::size_t limit,
           Connection::Shared shared);
  ~Acceptor();
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;

  /// Stops listening, and closes the connections that have not ended after `grace`.
  void stop(Duration grace);

 private:
  void listen(const node::AdminOptions& options);
  void await_caller();
  /// Returns false if the next caller has to wait a little.
  bool accept_one();
  void serve(int descriptor, bool out_of_descriptors);
  bool evict_one();
  bool free_descriptor();
  void refill_spares();
  void closed(const std::shared_ptr<Connection>& connection);
  void warn(TimePoint& last, const std::string& text) const;

  const std::size_t limit_;
  Connection::Shared shared_;
  asio::ip::tcp::acceptor socket_;
  asio::ip::tcp protocol_ = asio::ip::tcp::v4();
  asio::steady_timer timer_;
  std::set<std::shared_ptr<Connection>> connections_;
  /// These are held only to be closed when a caller waits and the process has no other descriptor.
  std::vector<int> spares_;
  TimePoint warned_of_limit_ = TimePoint::min();
  TimePoint warned_of_overload_ = TimePoint::min();
  TimePoint warned_of_failure_ = TimePoint::min();
};

}  // namespace covey::http
