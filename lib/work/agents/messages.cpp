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

void put(pb::CrashRecord& out, const CrashRecord& in) {
  out.set_held(in.held);
  out.set_in_a_row(in.in_a_row);
  out.set_cursor(in.cursor);
  out.set_running(in.running);
  for (const auto& [key, crashes] : in.by_job) {
    pb::CrashRecord::Job& job = *out.add_by_job();
    job.set_key(key);
    job.set_crashes(crashes);
  }
}

CrashRecord get(const pb::CrashRecord& in) {
  CrashRecord record{in.held(), in.in_a_row(), in.cursor(), in.running()};
  for (const pb::CrashRecord::Job& job : in.by_job()) record.by_job[job.key()] = job.crashes();
  return record;
}

void put(pb::PassRecord& out, const PassRecord& in) {
  out.set_passes(in.passes);
  out.set_id(in.id);
  out.set_phase(static_cast<int>(in.phase));
  out.set_due(in.due);
  out.set_serving(in.serving);
  out.set_served(in.served);
  out.set_faulted(in.faulted);
  out.set_replays_served(in.replays_served);
  out.set_queue(in.queue);
  out.set_query(in.query);
  out.set_claim_name(in.claim_name);
  out.set_database(in.database);
  out.set_cron(in.cron);
  out.set_cron_token(in.cron_token);
  out.set_cursor(in.cursor);
  out.set_posted(in.posted);
  out.set_posted_before(in.posted_before);
  out.set_pending(in.pending);
  out.set_to_refetch(in.to_refetch);
  out.set_failed(in.failed);
  out.set_dead_letters(in.dead_letters);
  out.set_fetching_ns(std::chrono::nanoseconds(in.fetching).count());
  out.set_posting_ns(std::chrono::nanoseconds(in.posting).count());
  out.set_executing_ns(std::chrono::nanoseconds(in.executing).count());
  out.set_fetch_failures(in.fetch_failures);
  out.set_exhausted(in.exhausted);
  out.set_error(in.error);
  put(*out.mutable_crashes(), in.crashes);
  out.set_last_fetch_ms(to_milliseconds(in.last_fetch));
  out.set_interval_fired_ms(to_milliseconds(in.interval_fired));
  out.set_cron_fired_ms(to_milliseconds(in.cron_fired));
  out.set_next_trigger_ms(to_milliseconds(in.next_trigger));
}

PassRecord get(const pb::PassRecord& in) {
  PassRecord out{.passes = in.passes(),
                 .id = in.id(),
                 .phase = static_cast<Phase>(std::clamp(in.phase(), 0, 2)),
                 .serving = in.serving(),
                 .served = in.served(),
                 .faulted = in.faulted(),
                 .replays_served = in.replays_served(),
                 .queue = in.queue(),
                 .query = in.query(),
                 .claim_name = in.claim_name(),
                 .database = in.database(),
                 .cron = in.cron(),
                 .cron_token = in.cron_token(),
                 .cursor = in.cursor(),
                 .posted = in.posted(),
                 .posted_before = in.posted_before(),
                 .pending = in.pending(),
                 .to_refetch = in.to_refetch(),
                 .failed = in.failed(),
                 .dead_letters = in.dead_letters(),
                 .fetching = std::chrono::nanoseconds(in.fetching_ns()),
                 .posting = std::chrono::nanoseconds(in.posting_ns()),
                 .executing = std::chrono::nanoseconds(in.executing_ns()),
                 .fetch_failures = in.fetch_failures(),
                 .exhausted = in.exhausted(),
                 .error = in.error(),
                 .crashes = get(in.crashes()),
                 .last_fetch = from_milliseconds(in.last_fetch_ms())};
  out.due = in.due();
  out.interval_fired = from_milliseconds(in.interval_fired_ms());
  out.cron_fired = from_milliseconds(in.cron_fired_ms());
  out.next_trigger = from_milliseconds(in.next_trigger_ms());
  return out;
}

struct BodyWriter {
  pb::Envelope& envelope;

  void operator()(const StateChanged& /*in*/) const { envelope.mutable_state_changed(); }
  void operator()(const JobsQueued& /*in*/) const { envelope.mutable_jobs_queued(); }
  void operator()(const Leaving& /*in*/) const { envelope.mutable_leaving(); }
  void operator()(const Poll& in) const {
    envelope.mutable_poll()->set_token(in.token);
    envelope.mutable_poll()->set_next_batch(in.next_batch);
  }
  void operator()(const PollReply& in) const {
    auto& out = *envelope.mutable_poll_reply();
    out.set_token(in.token);
    out.set_next_batch(in.next_batch);
    out.mutable_batches()->Add(in.batches.begin(), in.batches.end());
  }
  void operator()(const BatchRequest& in) const {
    envelope.mutable_batch_request()->set_token(in.token);
    envelope.mutable_batch_request()->set_jobs(in.jobs);
  }
  void operator()(const JobBatch& in) const {
    auto& out = *envelope.mutable_batch();
    out.set_token(in.token);
    out.set_id(in.id);
    out.set_reply_to(in.reply_to);
    out.set_cluster(in.cluster);
    out.set_alone(in.alone);
    out.set_pass(in.pass);
    put(*out.mutable_jobs(), in.jobs);
  }
  void operator()(const Results& in) const {
    envelope.mutable_results()->set_token(in.token);
    for (const auto& [batch, result] : in.batches) {
      auto& out = *envelope.mutable_results()->add_results();
      out.set_batch(batch);
      out.set_handled(result.handled);
      out.set_put_off(result.put_off);
      for (const JobFailure& failure : result.failures) {
        out.add_failed(failure.index);
        out.add_errors(failure.error);
        out.add_final(failure.final);
      }
    }
  }
  void operator()(const RunRequest& in) const {
    auto& out = *envelope.mutable_run_request();
    out.set_token(in.token);
    out.set_number(in.number);
    out.mutable_batches()->Add(in.batches.begin(), in.batches.end());
  }
  void operator()(const RunGrant& in) const {
    auto& out = *envelope.mutable_run_grant();
    out.set_number(in.number);
    out.mutable_batches()->Add(in.batches.begin(), in.batches.end());
  }
  void operator()(const QueueEmpty& /*in*/) const { envelope.mutable_queue_empty(); }
  void operator()(const NodeStarted& in) const {
    envelope.mutable_node_started()->set_passes(in.passes);
  }
  void operator()(const WorkerReport& in) const {
    auto& out = *envelope.mutable_worker_report();
    out.set_site(in.site);
    for (const auto& [agent, refusal] : in.refusals) {
      auto& entry = *out.add_agents();
      entry.set_id(agent);
      entry.set_refusal(refusal);
      if (in.troubles.contains(agent)) entry.set_trouble(in.troubles.at(agent));
    }
  }
  void operator()(const Abort& in) const {
    auto& out = *envelope.mutable_abort();
    out.set_error(in.error);
    out.set_pass(in.pass);
    out.set_ticket(in.ticket);
  }
};

std::optional<Body> get(const pb::Envelope::Results& in) {
  Results results{in.token()};
  for (const pb::Result& one : in.results()) {
    if (one.failed_size() != one.errors_size()) return {};
    BatchResult result{.handled = one.handled(), .put_off = one.put_off()};
    for (int i = 0; i < one.failed_size(); ++i) {
      const bool rising = i == 0 || one.failed(i) > one.failed(i - 1);
      if (!rising || one.failed(i) >= one.handled()) return {};
      result.failures.push_back(
          {one.failed(i), one.errors(i), i < one.final_size() && one.final(i)});
    }
    results.batches.emplace_back(one.batch(), std::move(result));
  }
  return results;
}

WorkerReport get(const pb::Envelope::WorkerReport& in) {
  WorkerReport report{in.site()};
  for (const auto& agent : in.agents()) {
    report.refusals[agent.id()] = agent.refusal();
    if (!agent.trouble().empty()) report.troubles[agent.id()] = agent.trouble();
  }
  return report;
}

std::vector<std::uint64_t> ids_in(const auto& in) {
  return {in.batches().begin(), in.batches().end()};
}

std::optional<Body> body_of(const pb::Envelope& in) {
  switch (in.body_case()) {
    case pb::Envelope::kStateChanged:
      return StateChanged{};
    case pb::Envelope::kJobsQueued:
      return JobsQueued{};
    case pb::Envelope::kLeaving:
      return Leaving{};
    case pb::Envelope::kPoll:
      return Poll{in.poll().token(), in.poll().next_batch()};
    case pb::Envelope::kPollReply:
      return PollReply{in.poll_reply().token(), in.poll_reply().next_batch(),
                       ids_in(in.poll_reply())};
    case pb::Envelope::kBatchRequest:
      return BatchRequest{in.batch_request().token(), std::max(in.batch_request().jobs(), 1U)};
    case pb::Envelope::kBatch:
      if (in.batch().jobs().keys().empty()) return {};
      return JobBatch{in.batch().token(),
                      in.batch().id(),
                      get(in.batch().jobs()),
                      in.batch().reply_to(),
                      0,
                      in.batch().cluster(),
                      in.batch().alone(),
                      in.batch().pass()};
    case pb::Envelope::kResults:
      return get(in.results());
    case pb::Envelope::kRunRequest:
      return RunRequest{in.run_request().token(), in.run_request().number(),
                        ids_in(in.run_request())};
    case pb::Envelope::kRunGrant:
      return RunGrant{in.run_grant().number(), ids_in(in.run_grant())};
    case pb::Envelope::kQueueEmpty:
      return QueueEmpty{};
    case pb::Envelope::kNodeStarted:
      return NodeStarted{in.node_started().passes()};
    case pb::Envelope::kWorkerReport:
      return get(in.worker_report());
    case pb::Envelope::kAbort:
      return Abort{in.abort().error(), in.abort().pass(), in.abort().ticket()};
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

std::string encode_record(const PassRecord& record) {
  pb::PassRecord out;
  put(out, record);
  return out.SerializeAsString();
}

PassRecord decode_record(std::string_view bytes) {
  pb::PassRecord in;
  if (!parse_into(in, bytes)) throw Error("a row of covey_agents is damaged");
  return get(in);
}

}  // namespace covey::agents
