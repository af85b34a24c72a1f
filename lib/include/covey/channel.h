#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "covey/clock.h"
#include "covey/error.h"
#include "covey/export.h"
#include "covey/log.h"
#include "covey/view.h"

namespace covey {

class StateMachine;

/// How a send, request or wait ended.
enum class Status {
  ok,
  full,            ///< No room now, and the call may not wait. Nothing was sent.
  timed_out,       ///< The deadline passed. A send sent nothing; a request may have arrived.
  not_member,      ///< The addressee is not in the view, or left it before it replied.
  too_large,       ///< Over the message size limit.
  would_deadlock,  ///< The call would wait for something that needs the caller's own thread.
  closed,          ///< By `close`, or because the channel failed.
};

/// The enumerator's name. Thread-safe; the text lives for ever.
COVEY_API std::string_view to_string(Status status);

/// The addressee of a message: a member, `everyone`, or a member at another site. A plain value. A
/// `MemberId` of zero names nobody, so a send to it gives `not_member`.
struct Address {
  Address(Everyone) : member(everyone), whole_group(true) {}
  Address(MemberId to) : member(to) {}
  Address(const Member& to) : member(to.id), site(to.site) {}
  Address(MemberId to, std::string at) : member(to), site(std::move(at)) {}
  /// Whichever member relays for that site.
  static Address master_of(std::string site) { return {MemberId{}, std::move(site)}; }

  MemberId member;
  std::string site;  ///< Empty within this member's own group.
  bool whole_group = false;
};

/// Says where a reply goes. A plain value, which may be kept and answered from any thread.
struct ReplyTo {
  MemberId member{};
  std::uint64_t request = 0;
  std::string site;
  std::string fork = {};  ///< The fork on which it came. Only that one can reply to it.

  explicit operator bool() const { return request != 0; }
};

/// Valid only during the callback that receives it.
struct Message {
  const Member& from;
  std::string_view data;
  bool multicast = false;
  ReplyTo reply_to;  ///< Set if the sender waits for a reply.
  /// With FLUSH: the view in which it was sent. Without FLUSH, and for a message from another site,
  /// its number is zero, which no view has.
  ViewId sent_in = {};
};

/// The outcome of a request to one member. A plain value.
struct Reply {
  Status status = Status::ok;
  MemberId from{};
  std::string data;
};

/// A plain value.
struct SendOptions {
  Duration timeout = std::chrono::seconds(30);  ///< How long to wait for room in the window.
  bool unreliable = false;                      ///< Sent once: it may be lost or overtaken.
  bool no_loopback = false;                     ///< A multicast is not delivered to its sender.
  bool this_site_only = false;                  ///< With RELAY2: a multicast goes to no other site.
};

/// How many of the members that a group request addressed must answer. Observers receive the
/// request too, but do not count, and their replies are dropped.
enum class Await {
  first,
  /// More than half of them, however many leave meanwhile, and no fewer than a set `quorum`. In a
  /// view that is too small to have a leader, the request gives `not_member` and is not sent.
  majority,
  all,  ///< All that stay in the view.
};

/// A plain value.
struct GroupRequest {
  Await await = Await::all;
  Duration timeout = std::chrono::seconds(30);
  bool no_loopback = false;  ///< The sender is not asked, and does not count.
};

/// The outcome of a group request. A plain value.
struct Replies {
  /// `ok` if enough answered; `not_member` if so many left that enough never can.
  Status status = Status::ok;
  std::vector<Reply> replies;      ///< In the order of arrival, whatever the status.
  std::vector<MemberId> departed;  ///< Left the view without an answer.
  std::vector<MemberId> silent;    ///< Had not answered when the request ended.
};

/// Who leads, as far as this member knows: the view's candidate, while enough members vote for it.
/// A plain value.
struct Leadership {
  MemberId leader{};       ///< Zero while there is none. A send to that gives `not_member`.
  bool leading = false;    ///< This member is the leader.
  std::uint64_t term = 0;  ///< While leading: the number of the view in which it took the lead.
};

/// Gives the next piece of a state at each call, and an empty one at the end. Runs as a callback.
/// No multicast is delivered between its first call and its last, so it may read live data.
using StateSource = std::function<std::string()>;

/// Valid only during the callback that receives it.
struct StatePiece {
  std::string_view data;  ///< As the source gave it; empty if `last`.
  bool first = false;     ///< Forget any earlier state, or part of one.
  bool last = false;      ///< The state is whole. The multicasts after it follow.
};

/// One of the states that meet in a merge. A plain value.
struct StateCandidate {
  std::vector<Member> members;  ///< Those that hold it, oldest first.
  std::string summary;          ///< What `summarize_state` gave at the first of them.
  bool had_leader = false;      ///< Its subgroup had a leader just before the merge.
  std::uint64_t history = 0;    ///< Grows with the multicasts that the state has seen.
};

/// Something went wrong where no call of the application's could report it. A plain value.
struct ErrorReport {
  std::string text;
  std::exception_ptr cause;  ///< What a callback or layer threw, `bad_alloc`, or an `Error`.
  bool fatal = false;        ///< The channel has failed, and this is its last callback.
};

/// Where callbacks run.
enum class Delivery {
  thread,  ///< On a thread of the channel's own. They may block.
  polled,  ///< Inside `Channel::poll`.
  loop,    ///< On the network thread, for the lowest latency. One that blocks stops heartbeats.
};

/// A plain value, which the channel takes over.
struct ChannelOptions {
  std::string stack = "udp";  ///< A property string, XML, a preset, or the path of a file.
  std::string cluster;
  std::string name;  ///< By default the host's name and a number.
  Metadata metadata;
  std::map<std::string, std::string> variables;  ///< For `${name}`; the environment is tried next.
  std::vector<Endpoint> peers;                   ///< Asked beside those that discovery finds.
  LogSink log;

  // Callbacks run one at a time, in the order of events. An exception from one goes to `on_error`.
  std::function<void(const View&)> on_view;
  std::function<void(const Message&)> on_message;
  std::function<void(const Member&, bool suspected)> on_suspicion;
  /// With RELAY2: the sites that can be reached, this member's own included.
  std::function<void(const std::vector<std::string>& sites)> on_sites;
  /// With RELAY2: messages from or to that site may have been lost.
  std::function<void(const std::string& site)> on_site_loss;
  /// A `Signal` that a layer of the application's own passed up.
  std::function<void(const std::any&)> on_signal;

  /// This member took the lead, or lost it. They alternate; closing gives it up without a call.
  /// `on_deposed` overtakes the callbacks that are waiting.
  std::function<void(std::uint64_t term)> on_elected;
  std::function<void()> on_deposed;
  /// How many members a leader needs, itself included. If 0, it needs more than half of the last
  /// view that had a leader, not counting those that have since left or are proved dead.
  std::size_t quorum = 0;

  /// With STATE_TRANSFER, both or neither: hand the state to a joiner, and take it as one.
  std::function<StateSource()> get_state;
  std::function<void(const StatePiece&)> on_state;

  Delivery delivery = Delivery::thread;
  Duration linger = std::chrono::seconds(5);  ///< How long `close` waits for messages to arrive.
  bool join_only = false;                     ///< `connect` waits for a group, and founds none.

  /// Optional, with STATE_TRANSFER: at most 4 KiB about this member's state, for `choose_state`.
  std::function<std::string()> summarize_state;
  /// Optional: after a merge, gives the index of the state that all will keep. It runs at one
  /// member. Covey's own choice is the first, and stands if this throws.
  std::function<std::size_t(const std::vector<StateCandidate>&)> choose_state;
  /// This member's state lost a merge or a push. It is still whole; `on_state` replaces it next.
  std::function<void()> on_state_lost;

  /// A callback threw, the channel failed, or it founded a group beside one with another key. If
  /// neither this nor `log` is set, the text goes to standard error.
  std::function<void(const ErrorReport&)> on_error;

  /// Frames of another cluster are reaching this member, which drops them. It runs once for each
  /// transport, with the first sender (empty if unknown), in place of the warning in the log.
  std::function<void(const Endpoint& source)> on_other_cluster;

  /// This member sees views and messages, and may send, but counts in no quorum, election or group
  /// request. With `on_state` it is also `join_only`, so that its empty state is never the group's.
  bool observer = false;
  /// If false, this member votes but does not lead. `set_eligible` changes that.
  bool eligible = true;

  /// With RAFT, at a voter: the application's own replicated state. See covey/coordination.h.
  std::shared_ptr<StateMachine> state_machine;
};

/// One member of one group. Every method may be called from any thread, callbacks included.
/// The destructor may run in a callback too, but not beside a call on another thread.
class COVEY_API Channel {
 public:
  /// Builds the stack and binds its sockets. Throws `ConfigError` or `Error`, naming the cause.
  explicit Channel(ChannelOptions options);
  /// Closes.
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Joins the group, or founds it, and returns once there is a view. Callbacks may run before it
  /// returns. Throws `Error` on a second call. Having closed, it throws `ConfigError` if the
  /// group's stack does not fit this one, and `Error` if the group is full or the timeout passes
  /// first.
  void connect(Duration timeout = std::chrono::seconds(30));
  /// Finishes sending, leaves, and wakes all waiting calls. Undelivered events are dropped.
  /// No callback runs after it returns, other than one that is itself waiting in a `close`.
  void close();
  /// After `close`: how many bytes of messages it gave up, because they had not been confirmed by
  /// the end of `linger`. If any, that is also logged as an error.
  std::size_t undelivered_bytes() const;
  /// Why the channel failed, or null.
  std::exception_ptr failure() const;

  /// This member as it was opened. It never changes, and the reference lives as long as the
  /// channel. The member's present metadata and eligibility are in `view`.
  const Member& self() const;
  /// The latest view, which `on_view` may not have reported yet. Empty before `connect`; after a
  /// failure it holds only this member.
  std::shared_ptr<const View> view() const;
  /// As of this instant: `leading` is false from the moment that the leader's votes run out.
  Leadership leadership() const;
  /// Declares that the members which this view lacks are dead, so that a view below the majority
  /// gets a leader again. If they are alive after all, they may have a leader too.
  void declare_missing_dead();
  /// Gives up the lead to the next eligible member. `leading` is false when it returns `ok`, which
  /// it also does if this member did not lead. If no other member can take over, it gives
  /// `not_member`, and this one goes on leading.
  Status resign();
  /// Says whether this member may lead. A leader that becomes ineligible stops before the call
  /// returns; a member that becomes eligible deposes nobody. Throws `ConfigError` at an observer.
  Status set_eligible(bool eligible);
  /// Replaces this member's metadata. All members learn of it in a later view; of changes in quick
  /// succession, they may see only the last. Gives `too_large` over 4096 bytes. Throws `Error`
  /// while a member of an earlier release is in the view.
  Status set_metadata(Metadata metadata);
  /// Every layer's counters, as `LAYER.name`.
  std::map<std::string, std::uint64_t> counters() const;
  /// The counters, the view's size, the leadership and the windows, in Prometheus' text format.
  std::string metrics() const;
  /// With RELAY2: from a moment later, no member of this site exchanges messages with that one,
  /// until any of them brings it online. Both give `not_member` for a site that is not in the site
  /// file and has never been up, and before `connect`. They throw `Error` beside a member of
  /// release 0.1.
  Status take_site_offline(const std::string& site);
  Status bring_site_online(const std::string& site);
  std::vector<std::string> offline_sites() const;
  /// With RELAY2, and STATE_TRANSFER at both sites: replaces the state of every member of that site
  /// with this member's, and returns once all have it. Multicasts may go on meanwhile. Throws
  /// `Error` with the cause if that fails, if the timeout passes, or inside a callback. On a polled
  /// channel it runs the callbacks as `await_state` does.
  void push_state(const std::string& site, Duration timeout = std::chrono::minutes(10));
  /// Never waits. Unless it throws or the channel closes, `done` runs once, as a callback, with the
  /// cause of the failure or with an empty text.
  void push_state(const std::string& site, Duration timeout,
                  std::function<void(const std::string& failure)> done);
  /// Tells discovery where another member listens. Groups that meet this way merge.
  void introduce(const Endpoint& peer);
  /// Sends a `Signal` down the stack, to a layer of the application's own.
  void signal(std::any value);

  /// Queue a copy of `data`, waiting for room up to the timeout. Inside a callback they never wait:
  /// they may overdraw the window by 8 MiB, and then return `full`.
  Status multicast(std::string_view data, const SendOptions& options = {});
  Status send(const Address& to, std::string_view data, const SendOptions& options = {});
  /// Never waits. `to` may be `everyone`.
  Status try_send(const Address& to, std::string_view data);

  /// Sends and waits for the answer. Inside a callback it fails at once with `would_deadlock`.
  Reply request(const Address& to, std::string_view data, Duration timeout);
  /// Never waits. If it returns `ok`, `done` runs once, as a callback, unless the channel closes.
  Status request(const Address& to, std::string_view data, Duration timeout,
                 std::function<void(Reply)> done);
  /// The same two, for a multicast to the members of the present view.
  Replies request_group(std::string_view data, const GroupRequest& options = {});
  Status request_group(std::string_view data, const GroupRequest& options,
                       std::function<void(Replies)> done);
  /// Never waits, and may overdraw the window as a callback may.
  Status reply(const ReplyTo& to, std::string_view data);

  /// Waits until `on_state` has had the last piece, or no other member turned out to have a state.
  /// Inside a callback it does not wait, and gives `would_deadlock` if it would have to. On a
  /// polled channel it runs the callbacks meanwhile, unless it was another thread that polled last.
  Status await_state(Duration timeout);

  /// With `Delivery::polled`: runs the callbacks that are due, waiting up to `timeout` for one.
  /// Gives `ok` if any was due, else `timed_out`. Throws `Error` with another kind of delivery.
  Status poll(Duration timeout = {});
  /// With `Delivery::polled`: readable while `poll` has work or the channel is closed; else -1.
  /// The channel owns it: do not read or close it.
  int descriptor() const;

 private:
  friend class Coordination;
  friend class Fork;
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace covey
