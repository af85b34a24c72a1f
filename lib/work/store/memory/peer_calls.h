#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "store/memory/peer_messages.h"

namespace covey::store {

/// How a node's memory store reaches those of the other nodes. Thread-safe.
class PeerLink {
 public:
  virtual ~PeerLink() = default;

  /// The nodes in view, oldest first and this one included. None before the node has joined.
  virtual std::vector<std::string> members() const = 0;
  /// Returns what `ClusterMemory::serve` returns there, or throws `Unreachable`.
  virtual std::string request(const std::string& node, const std::string& data) = 0;
  /// Sends like `request`, but does not wait for an answer. The message may be lost.
  virtual void notify(const std::string& node, const std::string& data) = 0;
};

/// Requests and replies of any size over a `PeerLink`. A commit that is repeated under its call
/// number is carried out once. Thread-safe.
class PeerCalls {
 public:
  using Handler = std::function<PeerReply(const std::string& from, PeerRequest)>;

  /// Calls are numbered from `first_call`, which must differ between runs of a node.
  PeerCalls(PeerLink& link, std::uint64_t first_call, Handler handler)
      : link_(link), handler_(std::move(handler)), next_call_(first_call) {}

  std::uint64_t next_call() { return next_call_++; }
  /// Throws `Unreachable`, also if the peer refuses.
  PeerReply call(const std::string& node, std::uint64_t number, const PeerRequest& request);
  /// Takes a piece of another node's call, and returns the piece to answer with.
  Piece serve(const std::string& from, Piece piece);
  /// Drops what is kept for the calls of nodes that are no longer members.
  void keep_only(const std::vector<std::string>& members);

 private:
  struct Exchange {
    std::string request;
    std::optional<std::string> reply;
    bool kept = false;  ///< The reply stays for a repeat, since the request has changed rows.
  };

  PeerLink& link_;
  const Handler handler_;
  std::atomic<std::uint64_t> next_call_;
  std::mutex mutex_;
  std::map<std::string, std::map<std::uint64_t, Exchange>> exchanges_;  ///< By caller and number.
};

}  // namespace covey::store
