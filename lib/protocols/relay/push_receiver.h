#pragma once

#include <optional>
#include <set>
#include <vector>

#include "protocols/relay/push_context.h"
#include "stack/signals/application.h"

namespace covey::relay {

/// The one member of a site that takes a pushed state, from which the others then fetch it.
class PushReceiver {
 public:
  explicit PushReceiver(PushContext& context) : context_(context) {}

  bool busy() const { return reception_.has_value(); }
  void receive(const Peer& from, const PushHeader& header, const Bytes& body);
  /// Takes each reliable multicast that is delivered here. `sequence` is zero if it has no number,
  /// and `batch` is null for a marker.
  void keep(MemberId sender, Sequence sequence, const Batch* batch);
  void on_replacement_begun(bool granted);
  /// False if that state was no pushed one.
  bool on_taken(const StateTaken& taken);
  void on_state_current();
  void on_gap(const std::string& site);
  void on_gone(MemberId member);
  void on_view();
  void on_site_down(const std::string& site);
  /// Ends the reception, if there is one. An empty `failure` means success.
  void finish(const std::string& failure);

 private:
  enum class Phase {
    receiving,
    pausing,    ///< Until STATE_TRANSFER keeps back the multicasts.
    loading,    ///< Until the application has taken the state, and it has become the site's.
    spreading,  ///< Until all members have it.
  };

  struct Kept {
    MemberId sender{};
    Sequence sequence = 0;
    std::optional<Batch> batch;
  };

  struct Reception {
    Peer sender;
    std::uint64_t id = 0;
    Phase phase = Phase::receiving;
    std::vector<Kept> kept = {};
    std::size_t kept_bytes = 0;
    std::vector<Bytes> parts = {};
    std::size_t state_bytes = 0;
    Positions cut = {};
    std::set<MemberId> holders = {};
  };

  void take_offer(const Peer& from, std::uint64_t push);
  void take_part(const Bytes& part);
  void take_cut(const PushHeader& header, const Bytes& body);
  /// A site some of whose multicasts are neither in the state nor kept here, or none.
  std::optional<std::string> site_with_gap() const;
  void replace_state();
  void tick();
  void poll();
  void finish_if_spread();
  bool lacks_state(const Member& member) const;

  PushContext& context_;
  std::optional<Reception> reception_;
  std::uint64_t loading_ = 0;  ///< The transfer that the application has yet to answer.
  Timer timer_{context_.environment, [this] { tick(); }};
};

}  // namespace covey::relay
