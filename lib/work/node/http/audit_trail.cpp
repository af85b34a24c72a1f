#include "http/audit_trail.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "config/text.h"

namespace covey::http {
namespace {

constexpr std::chrono::seconds audit_interval(1);
constexpr std::size_t max_waiting_entries = 1000;
constexpr std::size_t max_id_list_bytes = 4000;

/// Writes ids as `1-3,7`. A long list ends with `..` and its last id.
std::string id_ranges(std::vector<InstanceId>& ids) {
  std::ranges::sort(ids);
  std::string text;
  for (auto first = ids.begin(); first != ids.end();) {
    if (text.size() > max_id_list_bytes) return fmt::format("{}..{}", text, ids.back());
    auto last = std::adjacent_find(first, ids.end(), [](auto a, auto b) { return b != a + 1; });
    if (last == ids.end()) --last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", *first);
    if (last != first) text += fmt::format("-{}", *last);
    first = last + 1;
  }
  return text;
}

std::string log_line_of(const AuditEntry& entry) {
  return fmt::format("{}: {} {}", entry.who, entry.action, entry.detail);
}

}  // namespace

std::string AuditTrail::Submissions::outcome() {
  std::vector<std::string> parts;
  if (!stored.empty())
    parts.push_back(fmt::format("{} stored ({})", stored.size(), id_ranges(stored)));
  if (duplicates > 0) parts.push_back(fmt::format("{} duplicate", duplicates));
  if (refused == 1) parts.push_back("1 request got the error: " + last_refusal);
  if (refused > 1)
    parts.push_back(
        fmt::format("{} requests got errors, of which the last was: {}", refused, last_refusal));
  const char* word = !stored.empty() || duplicates > 0 ? "done" : failed ? "failed" : "refused";
  return fmt::format("{}: {}", word, config::join(parts));
}

AuditTrail::AuditTrail(Node& node, LogSink log)
    : node_(node), log_(std::move(log)), writer_([this] {
        std::unique_lock lock(mutex_);
        while (!stopped_.wait_for(lock, audit_interval, [this] { return stopping_; })) {
          lock.unlock();
          flush();
          lock.lock();
        }
      }) {}

AuditTrail::~AuditTrail() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stopped_.notify_all();
  writer_.join();
  flush();
  for (const AuditEntry& entry : waiting_) give_up(entry);
}

void AuditTrail::begin(AuditEntry& entry) {
  entry.outcome = "unknown";
  try {
    entry.id = node_.write_audit(entry);
  } catch (const Error& error) {
    throw Unavailable(fmt::format(
        "nothing was changed, because the audit log cannot be written: {}", error.what()));
  }
}

void AuditTrail::begin_or_defer(AuditEntry& entry) {
  const std::time_t asked = std::time(nullptr);
  try {
    // A node that has lost its store is not ready, and a write would only wait for its timeout.
    if (node_.ready()) return begin(entry);
  } catch (const Unavailable&) {  // NOLINT(bugprone-empty-catch): the warning below reports it
  }
  // The store dates an entry when it gets it.
  entry.detail +=
      fmt::format("{}(asked at {:%FT%TZ})", entry.detail.empty() ? "" : " ", fmt::gmtime(asked));
  log_(LogLevel::warning, "not in the audit log yet: " + log_line_of(entry));
}

void AuditTrail::finish(AuditEntry entry) {
  if (entry.id == 0) return finish_later(std::move(entry));
  try {
    node_.write_audit(entry);
  } catch (const Error&) {
    finish_later(std::move(entry));
  }
}

void AuditTrail::finish_later(AuditEntry entry) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() < max_waiting_entries) return waiting_.push_back(std::move(entry));
  lock.unlock();
  give_up(entry);
}

void AuditTrail::give_up(const AuditEntry& entry) const {
  log_(LogLevel::error,
       fmt::format("missing from the audit log: {}: {}", log_line_of(entry), entry.outcome));
}

AuditTrail::Submissions& AuditTrail::join(const std::string& who, const std::string& process) {
  const std::lock_guard lock(mutex_);
  auto shared = std::ranges::find_if(submissions_, [&](const Submissions& each) {
    return each.open && each.who == who && each.process == process;
  });
  if (shared == submissions_.end()) {
    shared = submissions_.emplace(submissions_.end());
    shared->who = who;
    shared->process = process;
    shared->entry = {
        .who = who, .action = "submit", .detail = "process=" + config::excerpt(process)};
  }
  ++shared->under_way;
  return *shared;
}

std::vector<Receipt> AuditTrail::record_submission(
    const std::string& who, const std::string& process,
    const std::function<std::vector<Receipt>()>& submit) {
  Submissions& shared = join(who, process);
  std::vector<Receipt> receipts;
  try {
    // A submission waits for an absent store by itself, for as long as its caller allows.
    std::call_once(shared.begun, [&] { begin_or_defer(shared.entry); });
    receipts = submit();
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    --shared.under_way;
    ++shared.refused;
    shared.last_refusal = error.what();
    if (dynamic_cast<const Unavailable*>(&error) != nullptr) shared.failed = true;
    throw;
  }
  const std::lock_guard lock(mutex_);
  --shared.under_way;
  for (const Receipt& receipt : receipts) {
    if (receipt.duplicate) ++shared.duplicates;
    if (!receipt.duplicate) shared.stored.push_back(receipt.id);
  }
  return receipts;
}

void AuditTrail::close_submissions() {
  std::list<Submissions> ended;
  {
    const std::lock_guard lock(mutex_);
    for (auto next = submissions_.begin(); next != submissions_.end();) {
      const auto each = next++;
      each->open = false;
      if (each->under_way == 0) ended.splice(ended.end(), submissions_, each);
    }
  }
  for (Submissions& each : ended) {
    each.entry.outcome = each.outcome();
    finish_later(std::move(each.entry));
  }
}

void AuditTrail::flush() {
  const std::uint64_t failed_before = failed_flushes_;
  const std::lock_guard in_order(flush_mutex_);
  close_submissions();
  // Callers would otherwise wait for a silent store one after another.
  if (failed_flushes_ != failed_before) return;
  std::unique_lock lock(mutex_);
  for (std::size_t left = waiting_.size(); left > 0; --left) {
    const AuditEntry entry = waiting_.front();
    lock.unlock();
    try {
      node_.write_audit(entry);
    } catch (const std::exception&) {
      ++failed_flushes_;
      return;
    }
    lock.lock();
    waiting_.pop_front();
  }
}

}  // namespace covey::http
