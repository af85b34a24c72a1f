#include "http/server/exchange.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "http/server/inflate.h"

namespace covey::http {
namespace {

/// The request has changed nothing, and may be tried again when others have freed their memory.
struct NoMemoryNow : std::exception {};

}  // namespace

Exchange::Exchange(const Route& route, Request request, std::optional<std::uint64_t> length,
                   bool packed, Budgets& budgets)
    : route_(route),
      request_(std::move(request)),
      length_(length),
      packed_(packed),
      budgets_(budgets) {
  check_size(length.value_or(0));
}

void Exchange::check_size(std::uint64_t bytes) const {
  if (bytes <= route_.max_body_bytes) return;
  throw Refusal(413, fmt::format("the body is over the limit of {} bytes", route_.max_body_bytes));
}

bool Exchange::reserve_body() {
  if (received_.size() <= body_room_) return true;
  // The room for a body of unknown length doubles, so it holds at most twice what has arrived.
  const std::size_t wanted =
      length_.value_or(std::min(std::bit_ceil(received_.size()), route_.max_body_bytes));
  MemoryBudget::Reservation memory;
  if (!exempt_) {
    memory = budgets_.bodies.reserve(wanted);
    if (!memory && body_memory_) {
      memory = budgets_.bodies.exempt(MemoryBudget::Need::growing);
      exempt_ = memory != nullptr;
    }
    if (!memory) return false;
  }
  // A new string gets just this capacity. The last read may pass a guessed size, and must fit too.
  std::string larger;
  larger.reserve(wanted + (length_ ? 0 : 2 * MemoryBudget::free_bytes));
  received_.swap(larger.append(received_));
  if (memory) body_memory_ = std::move(memory);
  body_room_ = wanted;
  return true;
}

/// The first pass only measures and verifies, so a damaged or oversized body takes no memory.
void Exchange::unpack() {
  if (!unpacked_bytes_) {
    std::size_t bytes = 0;
    inflate_body(received_, [&](std::string_view piece) { check_size(bytes += piece.size()); });
    unpacked_bytes_ = bytes;
  }
  MemoryBudget::Reservation memory = budgets_.bodies.reserve(*unpacked_bytes_);
  if (!memory) memory = budgets_.bodies.exempt(MemoryBudget::Need::unpacking);
  if (!memory) throw NoMemoryNow();
  std::string unpacked;
  unpacked.reserve(*unpacked_bytes_);
  inflate_body(received_, [&](std::string_view piece) { unpacked.append(piece); });
  received_.swap(unpacked);
  body_memory_ = std::move(memory);
}

void Exchange::complete_body() {
  if (complete_) return;
  if (body_memory_) body_memory_->shrink_to(received_.size());
  if (packed_) unpack();
  // The node may keep a small document for long, and should not keep spare capacity with it.
  if (received_.size() <= MemoryBudget::medium_bytes) received_.shrink_to_fit();
  request_.body = Bytes(std::move(received_));
  complete_ = true;
}

bool Exchange::reserve_answer(MemoryBudget& budget, std::size_t bytes) {
  if (bytes <= answer_room_) return true;
  answer_memory_.reset();
  answer_memory_ = budget.reserve(bytes);
  answer_room_ = answer_memory_ ? bytes : MemoryBudget::free_bytes;
  return answer_memory_ != nullptr;
}

std::optional<Response> Exchange::answer(const LogSink& log) {
  request_.reserve_answer = [this](std::size_t bytes) {
    sends_document_ = true;
    if (!reserve_answer(budgets_.documents, bytes)) throw NoMemoryNow();
  };
  try {
    complete_body();
    Response response = route_.handler(request_);
    request_.body = {};
    MemoryBudget& budget = sends_document_ ? budgets_.documents : budgets_.other_answers;
    // The answer to a change is always sent, since the change has been made.
    if (reserve_answer(budget, response.body.size()) || route_.method != "GET") return response;
    throw Overloaded("too many large answers are under way");
  } catch (const NoMemoryNow&) {
    return std::nullopt;
  } catch (const std::exception& error) {
    if (status_of(error) == 500) {
      log(LogLevel::error, fmt::format("an HTTP request failed: {}", error.what()));
    }
    return error_response(error);
  }
}

}  // namespace covey::http
