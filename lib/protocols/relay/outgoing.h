#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>

#include "protocols/relay/packet.h"
#include "stack/timer.h"

namespace covey::relay {

/// What one member has sent to other sites, kept until it is acknowledged from there.
class OutgoingStreams {
 public:
  OutgoingStreams(Environment& environment, std::string site, PacketSink send);

  /// The site gets all multicasts from now on.
  void add_site(const std::string& site);
  /// Gives up what is on its way there.
  void remove_site(const std::string& site);
  /// Whether anything is on its way to a site that has been added.
  bool awaits(const std::string& site) const;
  /// Whether the site would get the next multicast.
  bool reaches(const std::string& site) const;

  /// Gives up the multicasts to the sites that are furthest behind, and returns those. Each gets no
  /// more until it has answered a later probe, which shows that nothing is left on the way there.
  std::vector<std::string> skip_slowest_sites();

  void multicast(Batch&& batch);
  void unicast(MemberId to, const std::string& site, Batch&& batch);
  /// Asks whether that site still has the member. If not, the answer is GONE.
  void probe_member(MemberId member, const std::string& site);
  /// Takes ACK, RESEND or GONE. Returns whether batches were given up.
  bool on_answer(const Label& answer);

  std::size_t kept_bytes() const { return kept_bytes_; }
  std::size_t unicast_bytes() const { return kept_bytes_ - multicasts_.bytes; }
  std::size_t multicast_bytes() const { return multicasts_.bytes; }

 private:
  /// How far one receiving site has got in a stream.
  struct Receiver {
    Sequence acknowledged = 0;
    /// The site has been told at which sequence number its stream starts.
    bool greeted = true;
    /// The ticks since the site last acknowledged anything new.
    int idle_ticks = 0;
    /// Probes up to this number were sent before the last repair, so their answers are out of date.
    std::uint64_t stale = 0;
    bool skipped = false;  ///< Only an answer to a probe after `stale` ends that.
  };
  struct Stream {
    MemberId to{};
    Sequence last = 0;
    std::deque<Batch> kept;  ///< Ends with `last`.
    std::map<std::string, Receiver> receivers;
    std::size_t bytes = 0;

    bool owes(const Receiver& receiver) const {
      return receiver.acknowledged < last || !receiver.greeted || receiver.skipped;
    }
  };
  using Addressee = std::pair<MemberId, std::string>;

  void push(Stream& stream, Batch&& batch);
  Label label_for(const Stream& stream, Label::Kind kind, Sequence sequence) const;
  void repair(Stream& stream, const std::string& site, Receiver& receiver, Sequence first);
  void trim(Stream& stream);
  void tick();
  bool probe(Stream& stream);

  Environment& environment_;
  std::string site_;
  PacketSink send_;
  Stream multicasts_;
  /// The unicast streams that still have something unacknowledged.
  std::map<Addressee, Stream> unicasts_;
  /// New streams count on from here, so that no addressee sees a number twice.
  Sequence highest_unicast_ = 0;
  std::uint64_t probes_ = 0;
  std::size_t kept_bytes_ = 0;
  Timer timer_{environment_, [this] { tick(); }};
  std::uint64_t& repeated_ = environment_.counter("batches_sent_again");
};

}  // namespace covey::relay
