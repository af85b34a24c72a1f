#pragma once

#include <deque>
#include <memory>
#include <set>

#include "discovery/probe_service.h"
#include "protocols/control.h"
#include "stack/indexed_view.h"
#include "stack/signals.h"

namespace covey {

namespace wire {
class Discovery;
}

/// The base of every discovery layer: it sends requests for members, and answers them. The kinds of
/// discovery differ only in where they send their requests. Each kind answers all the others, so
/// the members of a group need not use the same one.
///
/// Every kind also asks the members that it lost touch with and those it was introduced to.
/// It also carries the questions of `covey probe`, which come from outside the view.
/// A kind that overrides `notify_down`, say for `Left`, must call this one's.
class Discovery : public ControlProtocol {
 public:
  explicit Discovery(Environment& environment);

  void handle_up(Batch&& batch) override;
  void notify_down(Event&& event) override;

 protected:
  /// Calls `ask` or `ask_everyone`, now or after a look-up. It runs up to ten times a second while
  /// joining, and after that only on the coordinator, at MERGE's interval.
  virtual void find() = 0;
  virtual void on_view(const View& /*view*/) {}

  /// Does nothing for this member, or for one in its view.
  void ask(const Contact& target);
  void ask(const Endpoint& endpoint) { ask({everyone, endpoint}); }
  /// Sends a request by the transport's multicast, if the transport has one.
  void ask_everyone();
  /// Call this from `find` while its first look-up is under way. It keeps a joiner from founding a
  /// group too early, and with an `obstacle` from founding one at all.
  void report_searching(std::optional<std::string> obstacle = {}) {
    env().pass_up(builtin_signal(Searching{std::move(obstacle)}));
  }
  /// Null while joining.
  const View* view() const { return view_ ? &view_->view() : nullptr; }

 private:
  void speak(int kind, const Contact& to, std::uint16_t tag);
  void send_message(const wire::Discovery& message, const Contact& to, std::uint16_t tag,
                    Bytes body = {});
  void ask_for_report(const ProbeQuestion& question);
  void take_probe_message(const wire::Discovery& message, Batch&& batch, std::uint16_t tag);
  bool should_answer(const Found& asker, bool asked_all) const;
  void check_reused_endpoint(const Contact& stranger);
  void install(std::shared_ptr<const IndexedView> view);
  void remember(const Endpoint& endpoint);

  /// The header tags of every kind of discovery, since this layer answers them all.
  std::set<std::uint16_t> tags_;
  bool connected_ = false;
  bool join_only_ = false;
  std::shared_ptr<const IndexedView> view_;
  std::deque<Endpoint> remembered_;
  ProbeReports reports_{stack()};
};

}  // namespace covey
