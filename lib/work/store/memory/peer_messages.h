#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/store.h"

// What one node's memory store asks of another's. Each decoder throws `Error` for bytes that are
// malformed, or hold a value out of range.
namespace covey::store {

struct PeerRequest {
  /// These numbers go on the wire, so they must not change.
  enum class Kind {
    commit = 0,
    list = 1,
    documents = 2,
    adopt = 3,
    agent = 4,
    versions = 5,
    pauses = 6
  };

  Kind kind = Kind::commit;
  std::vector<Change> changes;        ///< For `commit`: to instances that the caller owns.
  std::vector<Submission> adoptions;  ///< For `adopt`: instances that move to the addressee.
  State state = State::waiting;       ///< For `list`: the caller's instances in this state,
  std::optional<int> queue;           ///< in this queue, if one is set,
  Page page;                          ///< and on this page.
  std::vector<std::int64_t>
      ids;  ///< Of documents or versions; or for `list`, if set, of instances.
  std::string agent;
  AgentRequest agent_request;
  std::vector<Version> versions;   ///< For `adopt`: those of the instances.
  std::optional<WallTime> due_by;  ///< For `list`, as in `Filter`.
};

struct PeerReply {
  std::string refusal;            ///< If set, why the request cannot be served now.
  std::vector<Outcome> outcomes;  ///< For `commit`; for `list`, only their instances count.
  bool owns_any = false;          ///< For `list`: the caller owns some active instance there.
  std::vector<std::optional<Bytes>> documents;
  AgentReply agent;
  std::vector<Version> versions;
  std::map<int, WallTime> paused_queues;  ///< Until when each is paused on all nodes.
  std::vector<Instance> readied;          ///< For `commit`.
};

/// A part of an encoded request or reply, which may be larger than a message.
struct Piece {
  std::uint64_t call = 0;  ///< Zero only in the notice that the addressee owns instances here.
  std::uint64_t offset = 0;
  std::uint64_t total = 0;
  std::string data;
  bool wants_reply = false;  ///< It asks for the reply from `offset` on.
};

/// Tells the addressee that it owns instances in the sender's store.
inline Piece ownership_notice() {
  return {.total = 1};
}

std::string encode(const PeerRequest& request);
std::string encode(const PeerReply& reply);
std::string encode(const Piece& piece);
PeerRequest decode_request(std::string_view bytes);
PeerReply decode_reply(std::string_view bytes);
Piece decode_piece(std::string_view bytes);

/// These encode and decode instance rows for any message that carries them.
std::string encode_rows(const std::vector<Instance>& rows);
std::vector<Instance> decode_rows(std::string_view bytes);

}  // namespace covey::store
