#include "store/memory/peer_calls.h"

#include <algorithm>
#include <utility>

namespace covey::store {
namespace {

constexpr std::size_t piece_bytes = std::size_t{4} << 20;
/// A node has only a few calls under way, and repeats a commit before it begins many more.
constexpr std::size_t exchanges_per_caller = 16;

Piece piece_of(std::uint64_t call, const std::string& whole, std::uint64_t offset) {
  return {call, offset, whole.size(),
          whole.substr(std::min<std::size_t>(offset, whole.size()), piece_bytes)};
}

}  // namespace

PeerReply PeerCalls::call(const std::string& node, std::uint64_t number,
                          const PeerRequest& request) {
  const auto exchange = [&](const Piece& piece) {
    return decode_piece(link_.request(node, encode(piece)));
  };
  const std::string whole = encode(request);
  Piece answer;
  for (std::size_t sent = 0; sent < whole.size(); sent += piece_bytes) {
    answer = exchange(piece_of(number, whole, sent));
  }
  std::string bytes;
  while (!answer.data.empty() && bytes.append(answer.data).size() < answer.total) {
    answer = exchange({.call = number, .offset = bytes.size(), .wants_reply = true});
  }
  if (answer.data.empty()) throw Unreachable(node + " has dropped a call to its memory store");
  PeerReply reply = decode_reply(bytes);
  if (!reply.refusal.empty()) throw Unreachable(reply.refusal);
  return reply;
}

Piece PeerCalls::serve(const std::string& from, Piece piece) {
  const std::lock_guard lock(mutex_);
  std::map<std::uint64_t, Exchange>& calls = exchanges_[from];
  if (!calls.contains(piece.call) && calls.size() == exchanges_per_caller)
    calls.erase(calls.begin());
  Exchange& exchange = calls[piece.call];
  if (!exchange.reply) {
    if (piece.wants_reply || piece.offset > exchange.request.size()) return {piece.call};
    exchange.request.replace(piece.offset, std::string::npos, piece.data);
    if (exchange.request.size() < piece.total) return {piece.call};
    PeerRequest request = decode_request(std::exchange(exchange.request, {}));
    const bool commit = request.kind == PeerRequest::Kind::commit;
    const PeerReply reply = handler_(from, std::move(request));
    exchange.kept = commit && reply.refusal.empty();
    exchange.reply = encode(reply);
  }
  Piece answer = piece_of(piece.call, *exchange.reply, piece.wants_reply ? piece.offset : 0);
  if (!exchange.kept && answer.offset + answer.data.size() >= answer.total) calls.erase(piece.call);
  return answer;
}

void PeerCalls::keep_only(const std::vector<std::string>& members) {
  const std::lock_guard lock(mutex_);
  std::erase_if(exchanges_,
                [&](const auto& entry) { return std::ranges::count(members, entry.first) == 0; });
}

}  // namespace covey::store
