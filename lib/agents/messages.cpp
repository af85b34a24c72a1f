#include "agents/messages.h"

#include <algorithm>

#include "covey/error.h"
#include "work/agents.pb.h"

namespace covey::agents {
namespace {

namespace pb = wire::agents;

constexpr std::uint32_t message_version = 1;

template <typename Message>
bool parse_into(Message& message, std::string_view bytes) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

void put(pb::Jobs& out, std::span<const Job> jobs) {
  const bool data = std::ranges::any_of(jobs, [](const Job& job) { return !job.data.empty(); });
  out.mutable_keys()->Reserve(static_cast<int>(jobs.size()));
  for (const Job& job : jobs) {
    out.add_keys(job.key);
    if (data) out.add_data(job.data);
  }
  if (!jobs.empty()) out.set_attempt(jobs.front().attempt);
}

std::vector<Job> get(const pb::Jobs& in) {
  std::vector<Job> jobs;
  jobs.reserve(in.keys_size());
  for (int i = 0; i < in.keys_size(); ++i) {
    jobs.push_back({in.keys(i), i < in.data_size() ? in.data(i) : std::string(), in.attempt()});
  }
  return jobs;
}

void put(pb::Progress& out, const Progress& in) {
  out.set_passes(in.passes);
  out.set_phase(static_cast<int>(in.phase));
  out.set_due(in.due);
  out.set_serving(in.serving);
  out.set_served(in.served);
  out.set_faulted(in.faulted);
  out.set_replays_served(in.replays_served);
  out.set_queue(in.queue);
  out.set_query(in.query);
  out.set_claim_name(in.claim_name);
  out.set_cursor(in.cursor);
  out.set_posted(in.posted);
  out.set_posted_before(in.posted_before);
  out.set_pending(in.pending);
  out.set_failed(in.failed);
  out.set_dead_letters(in.dead_letters);
  out.set_fetching_ns(std::chrono::nanoseconds(in.fetching).count());
  out.set_posting_ns(std::chrono::nanoseconds(in.posting).count());
  out.set_executing_ns(std::chrono::nanoseconds(in.executing).count());
  out.set_fetch_failures(in.fetch_failures);
  out.set_exhausted(in.exhausted);
  out.set_error(in.error);
  out.set_last_fetch_ms(to_milliseconds(in.last_fetch));
  out.set_interval_fired_ms(to_milliseconds(in.interval_fired));
  out.set_cron_fired_ms(to_milliseconds(in.cron_fired));
  out.set_next_trigger_ms(to_milliseconds(in.next_trigger));
}

Progress get(const pb::Progress& in) {
  return {.passes = in.passes(),
          .phase = static_cast<Phase>(std::clamp(in.phase(), 0, 2)),
          .due = in.due(),
          .serving = in.serving(),
          .served = in.served(),
          .faulted = in.faulted(),
          .replays_served = in.replays_served(),
          .queue = in.queue(),
          .query = in.query(),
          .claim_name = in.claim_name(),
          .cursor = in.cursor(),
          .posted = in.posted(),
          .posted_before = in.posted_before(),
          .pending = in.pending(),
          .failed = in.failed(),
          .dead_letters = in.dead_letters(),
          .fetching = std::chrono::nanoseconds(in.fetching_ns()),
          .posting = std::chrono::nanoseconds(in.posting_ns()),
          .executing = std::chrono::nanoseconds(in.executing_ns()),
          .fetch_failures = in.fetch_failures(),
          .exhausted = in.exhausted(),
          .error = in.error(),
          .last_fetch = from_milliseconds(in.last_fetch_ms()),
          .interval_fired = from_milliseconds(in.interval_fired_ms()),
          .cron_fired = from_milliseconds(in.cron_fired_ms()),
          .next_trigger = from_milliseconds(in.next_trigger_ms())};
}

struct BodyWriter {
  pb::Envelope& envelope;

  void operator()(const Nudge& in) const { envelope.mutable_nudge()->set_state(in.state); }
  void operator()(const Poll& in) const {
    envelope.mutable_poll()->set_token(in.token);
    envelope.mutable_poll()->set_next_lot(in.next_lot);
  }
  void operator()(const Holding& in) const {
    auto& out = *envelope.mutable_holding();
    out.set_token(in.token);
    out.set_next_lot(in.next_lot);
    out.mutable_lots()->Add(in.lots.begin(), in.lots.end());
  }
  void operator()(const Ask& in) const {
    envelope.mutable_ask()->set_token(in.token);
    envelope.mutable_ask()->set_jobs(in.jobs);
  }
  void operator()(const Lot& in) const {
    auto& out = *envelope.mutable_lot();
    out.set_token(in.token);
    out.set_id(in.id);
    out.set_holder(in.holder);
    out.set_cluster(in.cluster);
    put(*out.mutable_jobs(), in.jobs);
  }
  void operator()(const Results& in) const {
    envelope.mutable_results()->set_token(in.token);
    for (const auto& [lot, outcome] : in.lots) {
      auto& out = *envelope.mutable_results()->add_results();
      out.set_lot(lot);
      out.set_handled(outcome.handled);
      for (const Failure& failure : outcome.failures) {
        out.add_failed(failure.index);
        out.add_errors(failure.error);
      }
    }
  }
  void operator()(const Order& in) const {
    auto& out = *envelope.mutable_order();
    out.set_kind(in.kind);
    out.set_after(in.after);
    out.set_limit(in.limit);
    for (const std::string& key : in.keys) out.add_keys(key);
  }
  void operator()(const Objection& in) const {
    auto& out = *envelope.mutable_objection();
    out.set_error(in.error);
    out.set_pass(in.pass);
    out.set_ticket(in.ticket);
  }
  void operator()(const Answer& in) const {
    auto& out = *envelope.mutable_answer();
    out.set_triggers(in.state.triggers);
    out.set_replays(in.state.replays);
    out.set_paused(in.state.paused);
    out.set_holder(in.state.holder);
    out.set_token(in.state.token);
    put(*out.mutable_progress(), in.state.progress);
    out.set_count(in.count);
    for (const DeadLetter& letter : in.letters) {
      auto& copy = *out.add_letters();
      copy.set_key(letter.job.key);
      copy.set_data(letter.job.data);
      copy.set_attempts(letter.job.attempt);
      copy.set_error(letter.error);
      copy.set_node(letter.node);
      copy.set_time_ms(to_milliseconds(letter.time));
    }
  }
};

std::optional<Body> get(const pb::Envelope::Results& in) {
  Results results{in.token()};
  for (const pb::Result& result : in.results()) {
    if (result.failed_size() != result.errors_size()) return {};
    Outcome outcome{result.handled()};
    for (int i = 0; i < result.failed_size(); ++i) {
      const bool rising = i == 0 || result.failed(i) > result.failed(i - 1);
      if (!rising || result.failed(i) >= result.handled()) return {};
      outcome.failures.push_back({result.failed(i), result.errors(i)});
    }
    results.lots.emplace_back(result.lot(), std::move(outcome));
  }
  return results;
}

Answer get(const pb::Envelope::Answer& in) {
  Answer answer{
      {in.triggers(), in.replays(), in.paused(), in.holder(), in.token(), get(in.progress())},
      {},
      in.count()};
  for (const pb::Letter& letter : in.letters()) {
    answer.letters.push_back({{letter.key(), letter.data(), letter.attempts()},
                              letter.error(),
                              letter.node(),
                              from_milliseconds(letter.time_ms())});
  }
  return answer;
}

std::optional<Body> body_of(const pb::Envelope& in) {
  switch (in.body_case()) {
    case pb::Envelope::kNudge:
      return Nudge{in.nudge().state()};
    case pb::Envelope::kPoll:
      return Poll{in.poll().token(), in.poll().next_lot()};
    case pb::Envelope::kHolding: {
      const auto& lots = in.holding().lots();
      return Holding{in.holding().token(), in.holding().next_lot(), {lots.begin(), lots.end()}};
    }
    case pb::Envelope::kAsk:
      return Ask{in.ask().token(), std::max(in.ask().jobs(), 1U)};
    case pb::Envelope::kLot:
      if (in.lot().jobs().keys().empty()) return {};
      return Lot{in.lot().token(),  in.lot().id(), get(in.lot().jobs()), in.lot().holder(), 0,
                 in.lot().cluster()};
    case pb::Envelope::kResults:
      return get(in.results());
    case pb::Envelope::kOrder: {
      const auto& order = in.order();
      if (order.kind() < Order::look || order.kind() > Order::replay) return {};
      return Order{static_cast<Order::Kind>(order.kind()),
                   order.after(),
                   order.limit(),
                   {order.keys().begin(), order.keys().end()}};
    }
    case pb::Envelope::kAnswer:
      return get(in.answer());
    case pb::Envelope::kObjection:
      return Objection{in.objection().error(), in.objection().pass(), in.objection().ticket()};
    default:
      return {};
  }
}

}  // namespace

std::string encode(const std::string& agent, const Body& body) {
  pb::Envelope envelope;
  envelope.set_version(message_version);
  envelope.set_agent(agent);
  std::visit(BodyWriter{envelope}, body);
  return envelope.SerializeAsString();
}

std::optional<Envelope> decode(std::string_view bytes) {
  pb::Envelope envelope;
  if (!parse_into(envelope, bytes) || envelope.version() != message_version) return {};
  auto body = body_of(envelope);
  if (!body) return {};
  return Envelope{envelope.agent(), std::move(*body)};
}

std::string encode_jobs(std::span<const Job> jobs) {
  pb::Jobs out;
  put(out, jobs);
  return out.SerializeAsString();
}

std::vector<Job> decode_jobs(std::string_view bytes) {
  pb::Jobs in;
  if (!parse_into(in, bytes)) throw Error("a row of covey_agent_jobs is damaged");
  return get(in);
}

std::string encode_progress(const Progress& progress) {
  pb::Progress out;
  put(out, progress);
  return out.SerializeAsString();
}

Progress decode_progress(std::string_view bytes) {
  pb::Progress in;
  if (!parse_into(in, bytes)) throw Error("a row of covey_agents is damaged");
  return get(in);
}

}  // namespace covey::agents
