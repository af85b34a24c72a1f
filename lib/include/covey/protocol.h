#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "covey/attributes.h"
#include "covey/batch.h"
#include "covey/clock.h"
#include "covey/export.h"
#include "covey/log.h"

namespace covey {

/// Names a running timer; never zero.
enum class TimerId : std::uint64_t {};

/// A layer's only access to time, timers, randomness, the log and its neighbours, so that the
/// simulator can replace them all. Use it on the loop thread only. Callbacks run there, and never
/// once the layer is gone.
class COVEY_API Environment {
 public:
  virtual ~Environment() = default;

  virtual const Member& self() const = 0;
  virtual const std::string& cluster() const = 0;
  /// The most bytes of headers and body that this layer can pass down in one frame.
  virtual std::size_t max_payload() const = 0;
  /// What marks this layer's headers on the wire; derived from its name.
  virtual std::uint16_t tag() const = 0;

  /// Hand over to the neighbouring layer, in order. The caller is not re-entered.
  virtual void pass_up(Batch&& batch) = 0;
  virtual void pass_down(Batch&& batch) = 0;
  virtual void pass_up(Event&& event) = 0;
  virtual void pass_down(Event&& event) = 0;

  virtual TimePoint now() const = 0;
  virtual TimerId start_timer(Duration delay, std::function<void()> action) = 0;
  /// Does nothing for a timer that has fired.
  virtual void cancel_timer(TimerId timer) = 0;
  /// Not for secrets: the simulator seeds it.
  virtual std::uint64_t random() = 0;

  /// Looks a host up without blocking. An unknown host gives no endpoints.
  virtual void resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) = 0;
  /// Runs `job`, which may block but must not throw or touch the layer, on another thread.
  virtual void run_off_loop(std::function<void()> job, std::function<void()> done) = 0;

  virtual void log(LogLevel level, std::string_view text) = 0;
  /// A counter that only rises, shown as `LAYER.name`. The reference stays valid as long as the
  /// layer.
  virtual std::uint64_t& counter(std::string_view name) = 0;
  /// The same for an amount that may also fall.
  virtual std::uint64_t& gauge(std::string_view name) { return counter(name); }
};

/// One layer of a stack: a single-threaded state machine that does no I/O and never blocks.
/// Each handler passes its argument on unless overridden. Handlers must not throw.
class COVEY_API Protocol {
 public:
  explicit Protocol(Environment& environment) : environment_(environment) {}
  Protocol(const Protocol&) = delete;
  Protocol& operator=(const Protocol&) = delete;
  virtual ~Protocol() = default;

  /// Called bottom up once all layers exist, before any traffic. May throw to refuse the stack.
  virtual void start() {}
  virtual void handle_up(Batch&& batch) { environment_.pass_up(std::move(batch)); }
  virtual void handle_down(Batch&& batch) { environment_.pass_down(std::move(batch)); }
  virtual void notify_up(Event&& event) { environment_.pass_up(std::move(event)); }
  virtual void notify_down(Event&& event) { environment_.pass_down(std::move(event)); }
  /// The most bytes that this layer adds to a batch on its way down, `header_cost` included.
  /// If it adds any, only members that have the layer are admitted; see `LayerType::wire_use`.
  virtual std::size_t overhead() const { return 0; }

  /// What a header takes beyond its own bytes.
  static constexpr std::size_t header_cost = 4;

 protected:
  Environment& env() const { return environment_; }
  /// Adds this layer's header, of at most 16 KiB, for the same layer at the receiver.
  void push_header(Batch& batch, std::string_view header) const;
  /// Takes this layer's header off, if the batch has one on top.
  std::optional<std::string> pop_header(Batch& batch) const;

 private:
  Environment& environment_;
};

/// Where a built-in layer stands, bottom up.
enum class Rank {
  transport,
  fault,
  encrypt,
  auth,
  discovery,
  merge,
  fd_sock,
  fd_all,
  verify_suspect,
  nakack,
  unicast,
  gms,
  raft,
  frag,
  flush,
  sequencer,
  compress,
  fork,
  state_transfer,
  relay,
  as_written,  ///< Directly above the layer that the stack names before it.
};

/// Describes how a layer changes the bytes on the wire, and so what it requires of the other
/// members' stacks.
struct WireUse {
  /// The steps by which a layer is turned on in a running group. Two members can share a view if
  /// their stages are equal or next to each other.
  enum class Stage {
    absent,    ///< As if the stack lacked the layer.
    reads,     ///< It reads batches with and without the layer's changes, and makes none.
    writes,    ///< It reads both kinds, and makes the changes.
    required,  ///< It works only with members that make them too.
  };

  Stage stage = Stage::required;
  std::string
      settings;  ///< One line, shown to users, that must be equal at all who have the layer.
};

/// A kind of layer that stacks can name.
struct LayerType {
  std::string name;
  std::string summary;
  Rank rank = Rank::as_written;
  std::vector<Attribute> attributes;
  /// Called on the loop thread. May throw to refuse the stack.
  std::function<std::unique_ptr<Protocol>(Environment&, const Attributes&)> create;
  /// Optional. Throws `ConfigError` for values that do not fit together. Does no I/O.
  std::function<void(const Attributes&)> validate;
  /// Optional. Without it, an application's layer is `required` if it has any `overhead`.
  std::function<WireUse(const Attributes&)> wire_use;
};

/// Lets every channel opened later in this process name the layer. Thread-safe.
/// Throws `ConfigError` if the name is taken.
COVEY_API void register_layer(LayerType type);

}  // namespace covey
