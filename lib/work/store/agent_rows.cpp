#include "store/agent_rows.h"

namespace covey::store {

AgentReply carry_out(const AgentRequest& request, AgentTables& tables) {
  using Kind = AgentRequest::Kind;
  AgentReply reply;
  if (request.kind == Kind::trigger) {
    tables.add_requests(1, 0);
  } else if (request.kind == Kind::pause || request.kind == Kind::resume) {
    tables.set_paused(request.kind == Kind::pause);
  } else if (request.kind == Kind::list_letters) {
    reply.letters = tables.letters(request.after, request.limit);
  } else if (request.kind == Kind::replay && request.keys.empty()) {
    // Dead letters that already wait for a replay are counted too.
    tables.replace_marks(LetterMark::to_replay, LetterMark::dead);
    reply.matched = tables.replace_marks(LetterMark::dead, LetterMark::to_replay);
  } else if (request.kind == Kind::replay) {
    reply.matched =
        std::ssize(tables.raise_marks(request.keys, LetterMark::dead, LetterMark::to_replay));
  } else if (request.kind == Kind::dismiss && request.keys.empty()) {
    for (const LetterMark mark : {LetterMark::dead, LetterMark::to_replay, LetterMark::revived})
      reply.matched += tables.remove_marked_letters(mark);
  } else if (request.kind == Kind::dismiss) {
    reply.matched = tables.remove_letters(request.keys);
  }
  if (request.kind == Kind::replay && reply.matched > 0) tables.add_requests(0, 1);
  reply.row = tables.row();
  return reply;
}

}  // namespace covey::store
