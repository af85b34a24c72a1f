#pragma once

#include <optional>
#include <string>

#include "covey/log.h"
#include "http/route.h"
#include "http/server/memory_budget.h"

namespace covey::http {

/// A request that has been admitted, with the memory that it holds. One thread uses it at a time.
class Exchange {
 public:
  struct Budgets {
    MemoryBudget bodies{64, 128, 1024};
    MemoryBudget documents{32, 64, 512};
    MemoryBudget other_answers{32, 64, 256};
  };

  /// Throws a `Refusal` if the declared `length` is over the route's limit.
  Exchange(const Route& route, Request request, std::optional<std::uint64_t> length, bool packed,
           Budgets& budgets);

  const Route& route() const { return route_; }
  /// The body as far as it has arrived.
  std::string& received() { return received_; }
  /// Throws a `Refusal` if more has arrived than the route takes.
  void check_received() const { check_size(received_.size()); }
  /// Returns whether there is memory for more of the body. None is reserved until a good part has
  /// arrived, so a caller cannot take it from others by only declaring a length.
  bool reserve_body();

  /// Calls the route's handler once the body is complete, and turns any exception into its answer.
  /// It may block. Returns nothing if there is no memory now; it may then be called again.
  std::optional<Response> answer(const LogSink& log);

 private:
  void check_size(std::uint64_t bytes) const;
  void complete_body();
  void unpack();
  bool reserve_answer(MemoryBudget& budget, std::size_t bytes);

  const Route& route_;
  Request request_;
  const std::optional<std::uint64_t> length_;
  const bool packed_;
  Budgets& budgets_;
  MemoryBudget::Reservation body_memory_;
  MemoryBudget::Reservation answer_memory_;
  std::size_t body_room_ = MemoryBudget::free_bytes;
  std::size_t answer_room_ = MemoryBudget::free_bytes;
  std::string received_;
  std::optional<std::size_t> unpacked_bytes_;
  bool exempt_ = false;  ///< Whether the body grows outside the budget.
  bool sends_document_ = false;
  bool complete_ = false;
};

}  // namespace covey::http
