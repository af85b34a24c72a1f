#include "protocols/relay/outgoing.h"

#include <algorithm>

#include "protocols/control.h"
#include "protocols/reliable/ack.h"

namespace covey::relay {
namespace {

constexpr Duration probe_tick = std::chrono::milliseconds(250);
/// Probes pile up behind a slow receiver, so after this many ticks without an answer only every
/// eighth tick sends one.
constexpr int eager_ticks = 40;

void add_target(Label& label, const std::string& site, Sequence acknowledged) {
  Label::Target& target = *label.add_targets();
  target.set_site(site);
  target.set_floor(acknowledged + 1);
}

}  // namespace

OutgoingStreams::OutgoingStreams(Environment& environment, std::string site, PacketSink send)
    : environment_(environment), site_(std::move(site)), send_(std::move(send)) {}

void OutgoingStreams::add_site(const std::string& site) {
  // A first probe is sent even if no data follows, so that the site's members can find out what
  // they missed.
  multicasts_.receivers[site] = {multicasts_.last, false, 1};
  timer_.start_within({});
}

void OutgoingStreams::remove_site(const std::string& site) {
  multicasts_.receivers.erase(site);
  trim(multicasts_);
  for (auto& [addressee, stream] : unicasts_) {
    stream.receivers.erase(site);
    trim(stream);
  }
  std::erase_if(unicasts_, [](const auto& entry) { return entry.second.kept.empty(); });
}

bool OutgoingStreams::awaits(const std::string& site) const {
  const Receiver& receiver = multicasts_.receivers.at(site);
  return receiver.acknowledged < multicasts_.last || receiver.skipped ||
         std::ranges::any_of(
             unicasts_, [&](const auto& entry) { return entry.first.second == site; });
}

bool OutgoingStreams::reaches(const std::string& site) const {
  const auto found = multicasts_.receivers.find(site);
  return found != multicasts_.receivers.end() && !found->second.skipped;
}

std::vector<std::string> OutgoingStreams::skip_slowest_sites() {
  const Sequence least = multicasts_.last - multicasts_.kept.size();
  std::vector<std::string> sites;
  for (auto& [site, receiver] : multicasts_.receivers) {
    if (receiver.acknowledged != least) continue;
    receiver = {
        .acknowledged = multicasts_.last, .idle_ticks = 1, .stale = probes_, .skipped = true};
    sites.push_back(site);
  }
  trim(multicasts_);
  return sites;
}

void OutgoingStreams::multicast(Batch&& batch) {
  push(multicasts_, std::move(batch));
}

void OutgoingStreams::unicast(MemberId to, const std::string& site, Batch&& batch) {
  const auto [entry, opened] = unicasts_.try_emplace({to, site}, Stream{to, highest_unicast_});
  Stream& stream = entry->second;
  if (opened) stream.receivers[site] = {stream.last};
  push(stream, std::move(batch));
  highest_unicast_ = std::max(highest_unicast_, stream.last);
  if (stream.kept.empty()) unicasts_.erase(entry);
}

void OutgoingStreams::probe_member(MemberId member, const std::string& site) {
  if (unicasts_.contains({member, site})) return;  // That stream's own probes find out.
  Label label = label_for(Stream{member}, Label::PROBE, 0);
  add_target(label, site, 0);
  send_({std::move(label)});
}

void OutgoingStreams::push(Stream& stream, Batch&& batch) {
  Label label = label_for(stream, Label::DATA, batch.unreliable ? 0 : ++stream.last);
  for (auto& [site, receiver] : stream.receivers) {
    receiver.skipped ? void(receiver.acknowledged = stream.last)
                     : add_target(label, site, receiver.acknowledged);
  }
  if (!batch.unreliable && !label.targets().empty()) {
    stream.bytes += window_cost(batch);
    kept_bytes_ += window_cost(batch);
    stream.kept.push_back(batch);
    if (!timer_.running()) timer_.start(probe_tick);
  }
  send_({std::move(label), std::move(batch)});
}

Label OutgoingStreams::label_for(const Stream& stream, Label::Kind kind, Sequence sequence) const {
  Label label;
  label.set_kind(kind);
  label.set_from(on_wire(environment_.self().id));
  label.set_from_name(environment_.self().name);
  label.set_from_site(site_);
  label.set_to(on_wire(stream.to));
  label.set_sequence(sequence);
  return label;
}

bool OutgoingStreams::on_answer(const Label& answer) {
  const std::string& site = answer.from_site();
  const auto unicast = unicasts_.find({MemberId{answer.from()}, site});
  Stream& stream = unicast != unicasts_.end() ? unicast->second : multicasts_;
  const auto found = stream.receivers.find(site);
  if (stream.to != MemberId{answer.from()} || found == stream.receivers.end()) return false;
  Receiver& receiver = found->second;

  if (receiver.skipped) {
    if (answer.kind() != Label::ACK || answer.probe() <= receiver.stale) return false;
    add_site(site);
    return true;
  }
  const bool gone = answer.kind() == Label::GONE && stream.to != everyone;
  if (gone) {
    stream.receivers.erase(found);
  } else if (answer.kind() == Label::RESEND && answer.probe() > receiver.stale) {
    repair(stream, site, receiver, answer.sequence());
  } else if (answer.kind() == Label::ACK && answer.sequence() <= stream.last) {
    receiver.greeted = receiver.greeted || answer.sequence() >= receiver.acknowledged;
    if (answer.sequence() > receiver.acknowledged) receiver.idle_ticks = 0;
    receiver.acknowledged = std::max(receiver.acknowledged, answer.sequence());
  }
  trim(stream);
  if (unicast != unicasts_.end() && stream.kept.empty()) unicasts_.erase(unicast);
  return gone;
}

void OutgoingStreams::repair(Stream& stream, const std::string& site, Receiver& receiver,
                             Sequence first) {
  receiver.stale = probes_;
  const Sequence start = std::max(first, receiver.acknowledged + 1);
  for (Sequence sequence = start; sequence <= stream.last; ++sequence) {
    ++repeated_;
    Packet packet{label_for(stream, Label::DATA, sequence),
                  stream.kept[stream.kept.size() - 1 - (stream.last - sequence)]};
    packet.label.set_again(true);
    add_target(packet.label, site, receiver.acknowledged);
    send_(std::move(packet));
  }
}

void OutgoingStreams::trim(Stream& stream) {
  Sequence acknowledged = stream.last;
  for (const auto& [site, receiver] : stream.receivers) {
    acknowledged = std::min(acknowledged, receiver.acknowledged);
  }
  while (stream.kept.size() > stream.last - acknowledged) {
    kept_bytes_ -= window_cost(stream.kept.front());
    stream.bytes -= window_cost(stream.kept.front());
    stream.kept.pop_front();
  }
}

void OutgoingStreams::tick() {
  bool owing = probe(multicasts_);
  for (auto& [addressee, stream] : unicasts_) owing = probe(stream) || owing;
  if (owing) timer_.start(probe_tick);
}

/// Returns whether the stream still owes anything.
bool OutgoingStreams::probe(Stream& stream) {
  Label label = label_for(stream, Label::PROBE, stream.last);
  bool owing = false;
  for (auto& [site, receiver] : stream.receivers) {
    if (!stream.owes(receiver)) continue;
    owing = true;
    const int idle = receiver.idle_ticks++;
    if (idle > 0 && (idle < eager_ticks || idle % 8 == 0)) {
      add_target(label, site, receiver.acknowledged);
    }
  }
  if (label.targets().empty()) return owing;
  label.set_probe(++probes_);
  send_({std::move(label)});
  return owing;
}

}  // namespace covey::relay
