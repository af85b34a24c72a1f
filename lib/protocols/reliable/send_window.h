#pragma once

#include <deque>
#include <map>
#include <optional>

#include "protocols/reliable/ack.h"
#include "protocols/reliable/congestion.h"
#include "protocols/reliable/lowest.h"
#include "stack/timer.h"

namespace covey {

/// One stream of numbered frames, to one receiver or to many. A frame is kept until every receiver
/// has credited it, which means that its application has consumed it. Only a limited amount is
/// kept, so one mechanism gives both retransmission and flow control.
///
/// A receiver must get the frames that are sent after it was added. Probes tell it where those
/// start.
///
/// A fragment that is larger than a datagram takes one number for each datagram's worth. As many of
/// those as the path bears leave as one frame, a run. Repairs always go one number at a time.
class SendWindow {
 public:
  /// Where the window's frames go. None of these may call back into the window.
  class Output {
   public:
    virtual ~Output() = default;
    /// A stamp that is not zero asks for an acknowledgement at once.
    virtual void transmit(const Batch& batch, const Span& span, Stamp stamp) = 0;
    virtual void retransmit(Batch&& batch, MemberId to, Sequence sequence, Stamp stamp) = 0;
    virtual void probe(MemberId to, Sequence floor, Stamp stamp) = 0;
    /// Called when the receiver answers, but a frame of this size never reaches it.
    virtual void report_stuck(MemberId to, std::size_t size) = 0;
    /// The window is full, and this receiver's application has consumed nothing for so long.
    virtual void report_blocking(MemberId member, Duration duration) = 0;
    /// A timer has let the last waiting batch go.
    virtual void report_unblocked(MemberId destination) = 0;
    /// The most numbers that one frame may take at present.
    virtual std::size_t max_run() const = 0;
  };

  struct Settings {
    std::size_t capacity = 0;
    /// The transport sends datagrams, which need congestion control and quick retransmission.
    bool lossy = false;
    /// Larger fragments are cut into parts of this size. Zero if none is larger.
    std::size_t fragment_bytes = 0;
  };

  /// Numbers its frames from `last + 1`.
  SendWindow(Environment& environment, Output& output, Settings settings, Sequence last);

  void add_receiver(MemberId member);
  void remove_receiver(MemberId member);
  /// Sends the batch, or keeps it until there is room.
  void push(Batch&& batch);
  void acknowledge(MemberId from, const Ack& ack);
  /// While held, it sends nothing new.
  void hold(bool held);

  /// Whether any batch is waiting for room in the window.
  bool blocked() const { return !backlog_.empty(); }
  /// Whether every receiver has received every batch.
  bool drained() const;
  Sequence last() const { return last_; }
  /// The bytes that each receiver has yet to confirm, for those that have any.
  std::map<MemberId, std::size_t> unconfirmed() const;

 private:
  struct Sent {
    Batch batch;
    Span span;
    Stamp stamp;
  };
  struct Receiver {
    Sequence start, received, consumed, seen;
    RoundTrip round_trip;
    std::map<Sequence, Stamp> resent;
    TimePoint probe_at = TimePoint::max();
    /// The probes sent since the receiver last made progress.
    int probes = 0;
    bool reorders = false;
    /// How often the first frame that the receiver lacks has been sent again in vain.
    int futile_repairs = 0;
    /// The frames that the receiver lost in this round of the congestion window.
    std::size_t lost = 0;
    /// The same, for frames that were sent at an earlier pace, and for repairs.
    std::size_t lost_earlier = 0;
    bool hides_losses = false;
    std::optional<TimePoint> blocking_since;
  };

  void send_backlog();
  bool has_room();
  bool pace_allows();
  void send_when_due();
  void transmit(Batch&& batch, std::size_t count);
  void record(Receiver& receiver, const Ack& ack);
  void queue_repairs(MemberId member, Receiver& receiver, const Ack& ack);
  void send_repairs();
  void retransmit(MemberId member, Receiver& receiver, Sequence sequence, bool ask);
  static void settle_repairs(Receiver& receiver, const Ack& ack);
  std::vector<Sequence> find_lost(const Receiver& receiver, const Ack& ack) const;
  void watch_blocking(MemberId member, Receiver& receiver, const Ack& ack);
  void slide();
  void schedule_probe(Receiver& receiver);
  Duration time_to_read_acks() const;
  void probe_overdue();
  Stamp clock() const;
  Stamp next_stamp();
  /// The frame that has this number.
  const Sent& sent(Sequence sequence) const;
  /// The part of that frame which the number stands for.
  Batch part(Sequence sequence) const;

  Environment& environment_;
  Output& output_;
  Settings settings_;
  std::map<MemberId, Receiver> receivers_;
  Lowest least_consumed_;
  Lowest least_seen_;
  bool all_probes_scheduled_ = true;
  /// The repairs that wait for the pace, and whether each has been tried before. They go first.
  std::map<MemberId, std::map<Sequence, bool>> repairs_;
  std::deque<Batch> backlog_;
  std::size_t backlog_offset_ = 0;  ///< How many bytes of the first waiting batch have been sent.
  std::deque<Sent> sent_;           ///< Ends at `last_`.
  std::size_t sent_bytes_ = 0;
  Sequence last_;
  Sequence arrived_;  ///< Every receiver has seen this one or a later one.
  bool held_ = false;
  CongestionControl congestion_;
  Stamp last_stamp_ = 0;
  std::size_t unasked_frames_ = 0;  ///< Sent since an acknowledgement was last asked for.
  std::size_t unasked_bytes_ = 0;
  Timer probe_timer_{environment_, [this] { probe_overdue(); }};
  Timer pace_timer_{environment_, [this] { send_when_due(); }};
};

}  // namespace covey
