#include "channel/callbacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "channel/record.h"

namespace covey {
namespace {

/// Pieces of a state are gathered until a part has this size.
constexpr std::size_t state_part_bytes = std::size_t{256} << 10;
constexpr std::size_t max_summary_bytes = 4096;
constexpr std::size_t read_ahead_bytes = 1024;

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
  // A message from another site carries the view in which this site's master passed it on.
  if (!batch.remote) message.sent_in = batch.sent_in;
  std::string_view rest = batch.body.view();
  for (Record record; record.read(rest);) {
    // Where a message starts depends on the one before, so the processor cannot read ahead unaided.
    if (rest.size() > read_ahead_bytes) {
      __builtin_prefetch(&rest[read_ahead_bytes]);
      __builtin_prefetch(&rest[read_ahead_bytes - cache_line_bytes]);
    }
    if (record.kind == Record::Kind::request) {
      message.reply_to = {message.from.id, record.request, message.from.site, fork_};
    } else if (record.kind != Record::Kind::message) {
      continue;
    } else if (message.reply_to) {
      message.reply_to = {};
    }
    message.data = record.data;
    check_lead();
    call("on_message", options_.on_message, message);
  }
  if (!rest.empty()) ++malformed_;
}

void Callbacks::install(std::shared_ptr<const View> view) {
  view_ = std::move(view);
  for (const Departure& departure : view_->departed) departed_.push_front(departure.member);
  if (departed_.size() > limits::members) departed_.resize(limits::members);
  call("on_view", options_.on_view, *view_);
}

void Callbacks::check_lead() {
  if (told_term_ == 0 || leadership_().term == told_term_) return;
  told_term_ = 0;
  call("on_deposed", options_.on_deposed);
}

void Callbacks::offer_lead(std::uint64_t term) {
  if (!options_.on_elected && !options_.on_deposed) return;
  if (term == 0 || told_term_ != 0 || leadership_().term != term) return;
  told_term_ = term;
  call("on_elected", options_.on_elected, term);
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

std::optional<StateTaken> Callbacks::take_state(const StateReceived& received) {
  if (received.transfer == failed_transfer_) return {};
  bool first = received.first;
  if (first && std::exchange(holds_state_, false)) call("on_state_lost", options_.on_state_lost);
  const auto take = [&](std::string_view data, bool last) {
    return call("on_state", options_.on_state, StatePiece{data, std::exchange(first, false), last});
  };
  bool taken = true;
  std::string_view rest = received.part.view();
  for (Record record; taken && record.read(rest);) taken = take(record.data, false);
  if (taken && !rest.empty()) ++malformed_;
  taken = taken && rest.empty() && (!received.last || take({}, true));
  if (inbox_.closed() || (taken && !received.last)) return {};
  if (!taken) failed_transfer_ = received.transfer;
  return StateTaken{received.transfer, !taken};
}

StateSummary Callbacks::summarize_state(std::uint64_t request) {
  StateSummary summary{request};
  call("get_state", std::function([&] {
         const StateSource source = options_.get_state();
         summary.empty = !source || source().empty();
       }));
  if (!options_.summarize_state) return summary;
  call("summarize_state", std::function([&] {
         std::string text = options_.summarize_state();
         if (text.size() > max_summary_bytes) throw Error("a summary is over 4096 bytes");
         summary.text = std::move(text);
       }));
  return summary;
}

StateChosen Callbacks::choose_state(const ChoiceWanted& wanted) {
  StateChosen chosen{wanted.contest};
  call("choose_state", std::function([&] {
         const std::size_t index = options_.choose_state(wanted.candidates);
         if (index >= wanted.candidates.size()) throw Error("it gave an index past the candidates");
         chosen.index = index;
       }));
  return chosen;
}

void Callbacks::report_exception(const char* name) {
  ++exceptions_;
  const std::exception_ptr cause = std::current_exception();
  const std::string owner = fork_.empty() ? "" : " of the fork " + fork_;
  const ErrorReport error{fmt::format("the callback {}{} threw: {}", name, owner, text_of(cause)),
                          cause};
  options_.log(LogLevel::error, error.text);
  report(error);
}

void Callbacks::report(const ErrorReport& error) {
  if (!options_.on_error || (inbox_.closed() && !error.fatal)) return;
  try {
    options_.on_error(error);
  } catch (...) {
    options_.log(LogLevel::error,
                 "the callback on_error threw: " + text_of(std::current_exception()));
  }
}

std::string text_of(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of an unknown type";
  }
}

}  // namespace covey
