#include "protocols/relay/site_distributor.h"

namespace covey::relay {
namespace {

/// A member that is taking over the group's state skips the multicasts that the state includes.
constexpr Duration mark_repeat_pause = std::chrono::seconds(1);

}  // namespace

SiteDistributor::SiteDistributor(Environment& environment, std::string site, Handlers handlers)
    : site_(std::move(site)),
      handlers_(std::move(handlers)),
      timer_(environment, [this] { mark(); }) {}

void SiteDistributor::install(std::shared_ptr<const View> view) {
  // Answers to marks that this member sent in an earlier period as master must not count.
  if (!view_) marks_ = view->id.number << 32;
  view_ = std::move(view);
  if (std::erase_if(unanswered_, [&](MemberId id) { return !view_->contains(id); }) > 0) settle();
}

void SiteDistributor::arrive(Packet&& packet) {
  const Label& label = packet.label;
  const MemberId to{label.to()};
  const bool of_stream = label.kind() == Label::DATA || label.kind() == Label::PROBE;
  if (to == everyone) {
    if (of_stream) admit_multicast(std::move(packet));
  } else if (view_->contains(to)) {
    handlers_.to_site(to, std::move(packet));
  } else if (of_stream && !packet.batch.unreliable) {
    handlers_.to_bridges(answer_to(label, Label::GONE, 0, site_));
  }
}

void SiteDistributor::admit_multicast(Packet&& packet) {
  if (packet.batch.unreliable) return handlers_.to_site(everyone, std::move(packet));
  const Label& label = packet.label;
  const SequenceFilter::Verdict verdict = filter_.judge(label);
  const bool probe = label.kind() == Label::PROBE;
  if (verdict.missing) handlers_.to_bridges(answer_to(label, Label::RESEND, verdict.next, site_));
  if (verdict.pass || probe) {
    unmarked_[MemberId{label.from()}] = answer_to(label, Label::ACK, verdict.next - 1, site_);
    if (unanswered_.empty()) timer_.start_within(ack_gathering_time);
  }
  // From a probe, members learn where the stream goes on.
  if (verdict.pass || (probe && verdict.skipped)) handlers_.to_site(everyone, std::move(packet));
}

void SiteDistributor::mark() {
  if (unanswered_.empty()) {
    ++marks_;
    marked_ = std::exchange(unmarked_, {});
    for (const Member& member : view_->members) unanswered_.insert(member.id);
  }
  Packet packet;
  packet.label.set_kind(Label::MARK);
  packet.label.set_from_site(site_);
  packet.label.set_sequence(marks_);
  handlers_.to_site(everyone, std::move(packet));
  timer_.start(mark_repeat_pause);
}

void SiteDistributor::on_marked(MemberId member, Sequence mark) {
  if (mark == marks_ && unanswered_.erase(member) > 0) settle();
}

void SiteDistributor::settle() {
  if (!unanswered_.empty()) return;
  for (auto& [sender, ack] : std::exchange(marked_, {})) handlers_.to_bridges(std::move(ack));
  timer_.stop();
  if (!unmarked_.empty()) timer_.start(ack_gathering_time);
}

}  // namespace covey::relay
