#include "doctor/survey.h"

#include <algorithm>
#include <list>

#include "covey/error.h"
#include "doctor/watching_host.h"
#include "stack/headers.h"
#include "stack/signals.h"
#include "stack/stack.h"
#include "stack/stack_environment.h"
#include "stack/wire_layers.h"
#include "transports/sockets.h"

namespace covey::tool::doctor {
namespace {

enum class Question { search, direct, large };

/// Stands under discovery: notes who answers which question, and pads the large ones.
class Tap final : public Protocol {
 public:
  Tap(Environment& environment, Survey& survey, const Question& question)
      : Protocol(environment), survey_(survey), question_(question) {}

  void handle_down(Batch&& batch) override {
    if (question_ == Question::large) {
      batch.body = Bytes(std::string(env().max_payload() - batch.headers.size(), '\0'));
    }
    env().pass_down(std::move(batch));
  }

  void handle_up(Batch&& batch) override {
    Peer& peer = survey_.peers[batch.origin];
    const auto& layers = StackEnvironment::of(env()).resolved();
    for (const char* guard : {"ENCRYPT", "AUTH"}) {
      if (top_tag(batch) == tag_of(guard) && missing_layer(layers, tag_of(guard))) {
        peer.missing_layer = guard;
        return;
      }
    }
    const bool answer = batch.destination != everyone;
    peer.understood = true;
    peer.heard_multicast |= !answer;
    peer.answered |= answer;
    peer.answered_search |= answer && question_ == Question::search;
    peer.answered_large |= answer && question_ == Question::large;
    env().pass_up(std::move(batch));
  }

 private:
  Survey& survey_;
  const Question& question_;
};

class IdleLayer final : public Protocol {
 public:
  using Protocol::Protocol;
};

/// An application that only hears events.
class Bystander final : public Application {
 public:
  explicit Bystander(std::function<void(const Event&)> hear) : hear_(std::move(hear)) {}
  void deliver(Batch&& /*batch*/) override {}
  void notify(Event&& event) override { hear_(event); }

 private:
  std::function<void(const Event&)> hear_;
};

ResolvedStack tapped_discovery(ResolvedStack stack, Survey& survey, const Question& question) {
  const auto rank = [](const ResolvedLayer& layer) { return layer.type->rank; };
  stack.layers.erase(std::ranges::find(stack.layers, Rank::merge, rank), stack.layers.end());
  LayerType tap{.name = "DOCTOR"};
  tap.create = [&survey, &question](Environment& environment, const Attributes&) {
    return std::make_unique<Tap>(environment, survey, question);
  };
  stack.layers.insert(std::ranges::find(stack.layers, Rank::discovery, rank),
                      {std::make_shared<LayerType>(std::move(tap))});
  return stack;
}

/// Asks each peer that has not yet done what `flag` records. True if there is none.
bool ask_peers(Stack& stack, const Survey& survey, bool Peer::* flag) {
  bool all = true;
  for (const auto& [id, peer] : survey.peers) {
    if (peer.*flag || !peer.understood) continue;
    stack.send(builtin_signal(Find{{id, peer.endpoint}}));
    all = false;
  }
  return all;
}

bool ask_places(Stack& stack, const Survey& survey, const Target& target) {
  bool all = true;
  for (const auto& place : target.peers) {
    const auto is_there = [&](const auto& entry) { return entry.second.endpoint == place.first; };
    if (std::ranges::any_of(survey.peers, is_there)) continue;
    stack.send(builtin_signal(Introduce{place.first}));
    all = false;
  }
  return all;
}

}  // namespace

Survey take_survey(const Target& target) {
  Survey survey;
  Question question = Question::search;
  Bystander application([&](const Event& event) {
    if (const auto* found = builtin_if<Found>(event)) {
      survey.peers[found->member.id].coordinator = found->coordinator.id;
      survey.peers[found->member.id].view_size = found->view_size;
      if (found->wire_layers) survey.peers[found->member.id].wire_layers = found->wire_layers;
    }
    const auto* search = builtin_if<Searching>(event);
    if (search != nullptr && search->obstacle) survey.obstacle = *search->obstacle;
    // ENCRYPT and AUTH log theirs.
    const auto* mismatch = builtin_if<Mismatch>(event);
    if (mismatch != nullptr && !mismatch->logged) survey.mismatches.insert(mismatch->cause);
  });
  const auto log = [&](LogLevel level, std::string_view text) {
    if (level >= LogLevel::warning) survey.warnings.emplace_back(text);
  };
  // The host filters other clusters' frames out before the transport sees them, so any that the
  // stack reports came through the second transport that MPING opens for its beacons.
  const auto on_other_cluster = [&](const Endpoint& /*source*/) { survey.foreign_beacons = true; };
  WatchingHost host(survey, target.cluster);
  Stack stack(host, tapped_discovery(target.stack, survey, question),
              {.cluster = target.cluster,
               .name = "covey doctor",
               .log = log,
               .on_other_cluster = on_other_cluster},
              application);
  stack.send(Connect{});
  host.run(target.wait, [&] {
    stack.send(builtin_signal(Find{}));
    return false;
  });
  question = Question::direct;
  host.run(target.patience, [&] {
    const bool placed = ask_places(stack, survey, target);
    return ask_peers(stack, survey, &Peer::answered) && placed;
  });
  question = Question::large;
  host.run(target.patience, [&] { return ask_peers(stack, survey, &Peer::answered_large); });
  stack.send(Left{});
  return survey;
}

std::vector<Member> visit_group(const Target& target, const Survey& survey) {
  std::shared_ptr<const View> view;
  std::string refusal;
  bool left = false;
  Bystander application([&](const Event& event) {
    if (const auto* change = std::get_if<ViewChange>(&event)) view = change->view;
    // Members of an earlier release count the visitor, which leaves at once in any case.
    const auto* refused = builtin_if<Fatal>(event);
    if (refused != nullptr && refused->kind != Fatal::Kind::no_observers) refusal = refused->reason;
    left = left || std::holds_alternative<Left>(event);
  });
  ResolvedStack layers = target.stack;
  // These would take ports of their own. What is left of them is what the members compare.
  for (ResolvedLayer& layer : layers.layers) {
    if (layer.type->rank != Rank::fd_sock && layer.type->rank != Rank::relay) continue;
    LayerType idle = *layer.type;
    idle.create = [](Environment& environment, const Attributes&) {
      return std::make_unique<IdleLayer>(environment);
    };
    layer.type = std::make_shared<LayerType>(std::move(idle));
  }
  Survey unused;
  WatchingHost host(unused, target.cluster);
  Stack stack(host, std::move(layers), {target.cluster, "covey doctor"}, application);
  stack.send(builtin_signal(Profile{.observer = true}));
  stack.send(Connect{});
  for (const auto& [id, peer] : survey.peers) stack.send(builtin_signal(Introduce{peer.endpoint}));
  host.run(2 * target.patience,
           [&] { return (view && view->members.size() > 1) || !refusal.empty(); });
  std::vector<Member> members = view ? view->members : std::vector<Member>();
  std::erase_if(members, [&](const Member& member) { return member.id == stack.self().id; });
  stack.send(Leave{});
  host.run(2 * target.patience, [&] { return left; });
  if (!refusal.empty()) throw Error(refusal);
  return members;
}

std::map<Endpoint, int> knock(const Endpoint& from, const std::set<Endpoint>& places,
                              Duration patience) {
  constexpr std::size_t most_at_once = 256;
  std::map<Endpoint, int> outcomes;
  Loop loop;
  for (auto next = places.begin(); next != places.end();) {
    std::list<Dialer> calls;
    const std::size_t earlier = outcomes.size();
    for (; next != places.end() && calls.size() < most_at_once; ++next) {
      calls.emplace_back(loop, scoped(from), *next, patience,
                         [&, place = *next](std::optional<Descriptor> /*socket*/, int error) {
                           outcomes[place] = error;
                           if (outcomes.size() == earlier + calls.size()) loop.stop();
                         });
    }
    loop.run();
  }
  return outcomes;
}

}  // namespace covey::tool::doctor
