#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "scheduler/host.h"
#include "scheduler/job.h"
#include "scheduler/messages.h"

namespace covey::scheduler {

/// Group commit. One batch is on its way to the store at a time, and the next one gathers
/// meanwhile. A batch is repeated until the store answers, so every change gets its outcome, in
/// the order of `add`.
class Journal {
 public:
  /// `document` is the row's current one, if it was asked for and the change was applied.
  using Done = std::function<void(store::Outcome& outcome, std::optional<Bytes>& document)>;

  /// Every change is to an instance that `node` owns, or else is refused.
  Journal(std::string node, Host& host) : node_(std::move(node)), host_(host) {}

  /// Batches wait while there is no fence, or the store has refused this one.
  void set_fence(const store::Fence& fence);
  void add(store::Change change, bool read_document, Done done);
  /// A guest's change: it is sent to the guest's home, and counts as applied without waiting.
  void relay(const std::string& home, store::Change change, Done done);
  /// Runs `next` once all that has been added so far has its outcome.
  void then(std::function<void()> next);
  /// Starts the next batch if it can. Returns true if it ran callbacks itself.
  bool flush();

  bool idle() const { return !flight_ && queued_.empty() && relayed_.empty(); }
  /// Why the last commit failed, or empty. While it is not, that commit's fate is unknown.
  const std::string& trouble() const { return trouble_; }

 private:
  struct Entry {
    std::optional<store::Change> change;
    bool read_document = false;
    Done done;
  };
  struct Relayed {
    std::string home;
    store::Change change;
    Done done;
  };
  /// Shared with the store's thread, which has it to itself between `submit` and its callback.
  struct Flight {
    store::Batch batch;
    std::vector<bool> read_document;
    std::optional<store::Outcomes> outcomes;
    std::vector<std::optional<Bytes>> documents;
    TimePoint began;
    bool late = false;  ///< Its outcomes are known, and its starts are being confirmed.
  };

  static void commit(Flight& flight, store::Store& store);
  static void confirm_starts(Flight& flight, store::Store& store);
  bool flush_relayed();
  void gather();
  void submit();
  void finish(const StoreResult& result);

  const std::string node_;
  Host& host_;
  std::optional<store::Fence> fence_;
  std::deque<Entry> queued_;
  std::vector<Relayed> relayed_;
  std::shared_ptr<Flight> flight_;
  std::vector<Entry> in_flight_;
  bool submitted_ = false;
  TimePoint retry_at_;
  std::string trouble_;
};

}  // namespace covey::scheduler
