#include "scheduler/intake/records.h"

#include <algorithm>

#include "store/cluster_settings.h"
#include "work/intake.pb.h"

namespace covey::intake {
namespace {

using Milliseconds = std::chrono::milliseconds;

constexpr const char* report_prefix = "sources/";
/// A folder has one batch at a time, but each node may have a folder of its own.
constexpr int batches_remembered = 64;

template <typename Message>
Message parsed(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) throw Error("a record of an intake or schedule is damaged");
  return message;
}

std::string record_name(const std::string& kind, const std::string& id) {
  return kind + "/" + id;
}

template <typename Message>
Message record_in(const store::ClusterSettings& settings, const char* kind, const std::string& id) {
  const auto found = settings.find(record_name(kind, id));
  return found == settings.end() ? Message() : parsed<Message>(found->second);
}

wire::IntakeRule to_wire(const IntakeRule& rule) {
  wire::IntakeRule out;
  out.set_process(rule.process);
  out.set_order_key(rule.order_key);
  out.mutable_patterns()->Assign(rule.patterns.begin(), rule.patterns.end());
  out.mutable_ignored()->Assign(rule.ignored.begin(), rule.ignored.end());
  out.set_settle(rule.settle / Milliseconds(1));
  out.set_max_bytes(rule.max_bytes);
  out.set_keep_done(rule.keep_done ? *rule.keep_done / Milliseconds(1) : -1);
  return out;
}

IntakeRule from_wire(const wire::IntakeRule& in) {
  return {in.process(),
          in.order_key(),
          {in.patterns().begin(), in.patterns().end()},
          {in.ignored().begin(), in.ignored().end()},
          Milliseconds(in.settle()),
          in.max_bytes(),
          in.keep_done() < 0 ? std::optional<Duration>() : Milliseconds(in.keep_done())};
}

wire::ScheduleRule to_wire(const ScheduleRule& rule) {
  wire::ScheduleRule out;
  out.set_cron(rule.cron);
  out.set_zone(rule.zone);
  out.set_process(rule.process);
  out.set_document(rule.document);
  out.set_order_key(rule.order_key);
  out.set_missed(static_cast<int>(rule.missed));
  out.set_skips_overlap(rule.skips_overlap);
  return out;
}

ScheduleRule from_wire(const wire::ScheduleRule& in) {
  const bool known = in.missed() >= 0 && in.missed() < std::ssize(missed_words());
  return {in.cron(),         in.zone(),
          in.process(),      in.document(),
          in.order_key(),    known ? static_cast<Missed>(in.missed()) : Missed::once,
          in.skips_overlap()};
}

}  // namespace

std::string encode(const IntakeRule& rule) {
  return to_wire(rule).SerializeAsString();
}

std::string encode(const ScheduleRule& rule) {
  return to_wire(rule).SerializeAsString();
}

std::string encode(const Batch& batch) {
  wire::IntakeBatch out;
  out.set_intake(batch.intake);
  *out.mutable_rule() = to_wire(batch.rule);
  for (const Batch::Entry& entry : batch.entries) {
    wire::IntakeBatch::Entry& copy = *out.add_entries();
    copy.set_name(entry.name);
    copy.set_size(entry.size);
    copy.set_modified(entry.modified);
    copy.set_digest(entry.digest);
    copy.set_reason(entry.reason);
  }
  return out.SerializeAsString();
}

IntakeRule decode_intake_rule(const std::string& bytes) {
  return from_wire(parsed<wire::IntakeRule>(bytes));
}

ScheduleRule decode_schedule_rule(const std::string& bytes) {
  return from_wire(parsed<wire::ScheduleRule>(bytes));
}

Batch decode_batch(const std::string& bytes) {
  const auto in = parsed<wire::IntakeBatch>(bytes);
  Batch batch{{}, in.intake(), from_wire(in.rule())};
  for (const wire::IntakeBatch::Entry& each : in.entries())
    batch.entries.push_back(
        {each.name(), each.size(), each.modified(), each.digest(), each.reason()});
  return batch;
}

IntakeCounts counts_in(const store::ClusterSettings& settings, const std::string& id) {
  const auto in = record_in<wire::IntakeCounts>(settings, intake_kind, id);
  return {in.taken(), in.rejected(), in.last_taken(), in.last_rejection()};
}

void count_batch(store::ClusterSettings& settings, const std::string& id, const std::string& token,
                 const IntakeCounts& more) {
  auto counts = record_in<wire::IntakeCounts>(settings, intake_kind, id);
  if (std::ranges::count(counts.batches(), token) > 0) return;
  counts.add_batches(token);
  if (counts.batches_size() > batches_remembered) counts.mutable_batches()->DeleteSubrange(0, 1);
  counts.set_taken(counts.taken() + more.taken);
  counts.set_rejected(counts.rejected() + more.rejected);
  if (more.taken > 0) counts.set_last_taken(more.last_taken);
  if (more.rejected > 0) counts.set_last_rejection(more.last_rejection);
  settings[record_name(intake_kind, id)] = counts.SerializeAsString();
}

ScheduleState state_in(const store::ClusterSettings& settings, const std::string& id) {
  const auto in = record_in<wire::ScheduleState>(settings, schedule_kind, id);
  return {.revision = in.revision(),
          .times = in.times(),
          .decided = in.decided(),
          .next = in.next(),
          .owed = {in.owed().begin(), in.owed().end()},
          .owed_rule = from_wire(in.owed_rule()),
          .last = in.last(),
          .last_instance = in.last_instance(),
          .started = in.started(),
          .skipped = in.skipped(),
          .last_skip = in.last_skip()};
}

void write_state(store::ClusterSettings& settings, const std::string& id, ScheduleState& state) {
  wire::ScheduleState out;
  out.set_revision(++state.revision);
  out.set_times(state.times);
  out.set_decided(state.decided);
  out.set_next(state.next);
  out.mutable_owed()->Assign(state.owed.begin(), state.owed.end());
  if (!state.owed.empty()) *out.mutable_owed_rule() = to_wire(state.owed_rule);
  out.set_last(state.last);
  out.set_last_instance(state.last_instance);
  out.set_started(state.started);
  out.set_skipped(state.skipped);
  out.set_last_skip(state.last_skip);
  settings[record_name(schedule_kind, id)] = out.SerializeAsString();
}

void forget(store::ClusterSettings& settings, const std::string& kind, const std::string& id) {
  settings.erase(record_name(kind, id));
}

std::map<std::string, Report> reports_in(const store::ClusterSettings& settings) {
  std::map<std::string, Report> reports;
  for (const auto& [node, bytes] : store::settings_under(settings, report_prefix)) {
    const auto in = parsed<wire::SourcesReport>(bytes);
    Report& report = reports[node];
    for (const wire::SourcesReport::Intake& each : in.intakes()) {
      report.intakes[each.id()] = {each.folder(), each.inode(), each.pending(), each.ignored(),
                                   each.error()};
    }
    for (const wire::SourcesReport::Schedule& each : in.schedules())
      report.schedules[each.id()] = each.error();
  }
  return reports;
}

void write_report(store::ClusterSettings& settings, const std::string& node, const Report& report) {
  wire::SourcesReport out;
  for (const auto& [id, intake] : report.intakes) {
    wire::SourcesReport::Intake& copy = *out.add_intakes();
    copy.set_id(id);
    copy.set_folder(intake.folder);
    copy.set_inode(intake.inode);
    copy.set_pending(intake.pending);
    copy.set_ignored(intake.ignored);
    copy.set_error(intake.error);
  }
  for (const auto& [id, error] : report.schedules) {
    wire::SourcesReport::Schedule& copy = *out.add_schedules();
    copy.set_id(id);
    copy.set_error(error);
  }
  settings.erase(report_prefix + node);
  if (report != Report()) settings[report_prefix + node] = out.SerializeAsString();
}

}  // namespace covey::intake
