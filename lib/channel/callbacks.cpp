#include "channel/callbacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "channel/record.h"

namespace covey {
namespace {

/// Pieces of a state are gathered until a part has this size.
constexpr std::size_t state_part_bytes = std::size_t{256} << 10;

}  // namespace

const Member* Callbacks::known(MemberId id) const {
  if (const Member* member = view_ ? view_->find(id) : nullptr) return member;
  const auto found = std::ranges::find(departed_, id, &Member::id);
  return found == departed_.end() ? nullptr : &*found;
}

void Callbacks::deliver(const Batch& batch) {
  const Member stranger{.id = batch.origin};
  const Member* from = batch.remote ? batch.remote.get() : known(batch.origin);
  Message message{from != nullptr ? *from : stranger, {}, batch.destination == everyone};
  std::string_view rest = batch.body.view();
  for (Record record; record.read(rest);) {
    if (record.kind == Record::Kind::request) {
      message.reply_to = {message.from.id, record.request, message.from.site};
    } else if (record.kind != Record::Kind::message) {
      continue;
    } else if (message.reply_to) {
      message.reply_to = {};
    }
    message.data = record.data;
    call("on_message", options_.on_message, message);
  }
  if (!rest.empty()) ++malformed_;
}

void Callbacks::install(std::shared_ptr<const View> view, const Leadership& leadership) {
  view_ = std::move(view);
  for (const Departure& departure : view_->departed) departed_.push_front(departure.member);
  if (departed_.size() > limits::members) departed_.resize(limits::members);

  const Leadership before = std::exchange(leadership_, leadership);
  const bool changed = before.term != leadership.term;
  if (changed && before.leading) call("on_deposed", options_.on_deposed);
  call("on_view", options_.on_view, *view_);
  if (changed && leadership.leading) call("on_elected", options_.on_elected, leadership.term);
}

void Callbacks::suspect(const Suspicion& suspicion) {
  if (const Member* member = known(suspicion.member)) {
    call("on_suspicion", options_.on_suspicion, *member, suspicion.suspected);
  }
}

StateGiven Callbacks::give_state(std::uint64_t transfer) {
  StateGiven given{transfer};
  std::string part;
  const std::function<void()> gather = [&] {
    if (transfer != std::exchange(transfer_, transfer)) source_ = options_.get_state();
    while (part.size() < state_part_bytes && !given.last && !inbox_.closed()) {
      const std::string piece = source_ ? source_() : std::string();
      if (piece.size() > limits::message_bytes) throw Error("a piece of state is over 128 MiB");
      given.last = piece.empty();
      if (given.last) break;
      const Record record{.data = piece};
      part.resize(part.size() + record.size());
      record.write(part.data() + part.size() - record.size());
    }
  };
  given.failed = !call("get_state", gather);
  given.part = Bytes(std::move(part));
  if (given.last || given.failed) drop_state_source();
  return given;
}

void Callbacks::take_state(const StateReceived& received) {
  bool first = received.first;
  std::string_view rest = received.part.view();
  for (Record record; record.read(rest);) {
    call("on_state", options_.on_state, StatePiece{record.data, std::exchange(first, false)});
  }
  if (!rest.empty()) ++malformed_;
  if (received.last) call("on_state", options_.on_state, StatePiece{{}, first, true});
}

void Callbacks::report_exception(const char* name) const {
  std::string what = "an exception of an unknown type";
  try {
    throw;
  } catch (const std::exception& error) {
    what = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the text above stands
  }
  options_.log(LogLevel::error, fmt::format("the callback {} threw: {}", name, what));
}

}  // namespace covey
