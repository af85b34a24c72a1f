#include "probe/prober.h"

#include <algorithm>

#include "base/limits.h"
#include "discovery/probe_service.h"
#include "doctor/watching_host.h"
#include "log.h"
#include "protocols/codec.h"
#include "stack/stack.h"

namespace covey::tool::probe {
namespace {

constexpr std::size_t max_report_bytes = std::size_t{8} << 20;
/// In each tenth of a second.
constexpr std::size_t max_new_questions = 256;
/// A member is given up after so many tenths of a second without a part.
constexpr int max_unanswered = 20;

class Prober final : Application {
 public:
  Prober(ResolvedStack stack, const std::string& cluster)
      : host_(survey_, cluster),
        stack_(host_, std::move(stack), {cluster, "covey probe", {}, stderr_log(LogLevel::warning)},
               *this) {}

  Census run(Duration wait) {
    stack_.send(Connect{.join_only = true});
    host_.run(wait, [&] {
      stack_.send(builtin_signal(Find{}));
      ask_all();
      return false;
    });
    host_.run(std::chrono::minutes(1), [&] { return !ask_all(); });
    stack_.send(Left{});
    census_.unreadable_frames = census_.members.empty() && !survey_.peers.empty();
    return std::move(census_);
  }

 private:
  struct Fetch {
    std::uint64_t serial = 0;
    ViewId known_view;
    std::string bytes;
    int unanswered = 0;
  };

  void deliver(Batch&& /*batch*/) override {}

  void notify(Event&& event) override {
    if (const auto* part = signal_if<ProbePart>(event)) return take_part(*part);
    const auto* found = builtin_if<Found>(event);
    if (found == nullptr) return;
    if (Surveyed* member = note(found->member)) member->answers_discovery = true;
    note(found->coordinator);
  }

  Surveyed* note(const Contact& member) {
    if (member.id == everyone || census_.members.size() > 2 * limits::members) return nullptr;
    const auto [entry, added] =
        census_.members.try_emplace(member.id, Surveyed{{}, member.endpoint});
    if (added) fetches_.try_emplace(member.id);
    return &entry->second;
  }

  /// Returns false if nobody is left to ask.
  bool ask_all() {
    std::erase_if(fetches_,
                  [](const auto& entry) { return entry.second.unanswered > max_unanswered; });
    std::size_t begun = 0;
    for (auto& [member, fetch] : fetches_) {
      if (fetch.serial == 0 && ++begun > max_new_questions) continue;
      // The member may have dropped the report that was being fetched.
      if (fetch.unanswered == max_unanswered / 2)
        fetch = {host_.random() | 1, largest_view_, {}, fetch.unanswered};
      if (fetch.serial == 0) fetch = {host_.random() | 1, largest_view_};
      // One of an earlier release answers only this.
      if (++fetch.unanswered == 3) stack_.send(builtin_signal(Find{contact_of(member)}));
      ask(member, fetch);
    }
    return !fetches_.empty();
  }

  Contact contact_of(MemberId member) const {
    return {member, census_.members.at(member).endpoint};
  }

  void ask(MemberId member, const Fetch& fetch) {
    stack_.send(Signal{
        ProbeQuestion{contact_of(member), fetch.serial, fetch.bytes.size(), fetch.known_view}});
  }

  void take_part(const ProbePart& part) {
    const auto entry = fetches_.find(part.from);
    if (entry == fetches_.end() || part.total > max_report_bytes) return;
    Fetch& fetch = entry->second;
    if (part.serial != fetch.serial || part.offset != fetch.bytes.size() || part.bytes.empty())
      return;
    fetch.bytes += part.bytes.view();
    fetch.unanswered = 0;
    if (fetch.bytes.size() < part.total) return ask(part.from, fetch);
    wire::ProbeReport report;
    if (report.ParseFromString(fetch.bytes)) take_report(part.from, std::move(report));
    fetches_.erase(part.from);
  }

  void take_report(MemberId from, wire::ProbeReport report) {
    if (!report.members().empty() && !census_.views.contains(view_of(report))) {
      std::vector<MemberId>& view = census_.views[view_of(report)];
      for (const wire::ProbeReport::Peer& peer : report.members()) {
        Surveyed* member = note({MemberId{peer.id()}, decode_endpoint(peer.endpoint())});
        if (member == nullptr) continue;
        member->name = peer.name();
        view.push_back(MemberId{peer.id()});
      }
      if (view.size() > std::exchange(largest_size_, std::max(largest_size_, view.size()))) {
        largest_view_ = view_of(report);
      }
    }
    report.clear_members();
    Surveyed& member = census_.members.at(from);
    member.name = report.name();
    member.report = std::move(report);
  }

  doctor::Survey survey_;
  doctor::WatchingHost host_;
  Census census_;
  std::map<MemberId, Fetch> fetches_;
  ViewId largest_view_;
  std::size_t largest_size_ = 0;
  Stack stack_;
};

}  // namespace

Census take_census(ResolvedStack stack, const std::string& cluster, Duration wait) {
  const auto rank = [](const ResolvedLayer& layer) { return layer.type->rank; };
  stack.layers.erase(std::ranges::find(stack.layers, Rank::merge, rank), stack.layers.end());
  return Prober(std::move(stack), cluster).run(wait);
}

}  // namespace covey::tool::probe
