#include "consensus/storage.h"

#include <fmt/core.h>

#include "config/text.h"
#include "covey/error.h"

namespace covey::raft {
namespace {

/// If the power fails, damage to what was written this shortly before can pass for a torn write.
constexpr Duration length_sync_delay = std::chrono::milliseconds(100);

}  // namespace

Storage::Storage(Environment& environment, std::shared_ptr<Disk> disk, const std::string& name,
                 std::function<void(const std::string&)> failed)
    : environment_(environment),
      file_(std::make_shared<LogFile>(std::move(disk))),
      location_(file_->location()),
      name_(name),
      failed_(std::move(failed)) {
  state_.set_log(environment.random() | 1);
  if (auto contents = file_->load()) take_over(std::move(*contents));
  // What a killed process wrote may be readable and yet not durable. This also drops a torn end.
  file_->rewrite(head(), log_.snapshot()->state.view());
  first_unwritten_ = log_.last() + 1;
}

void Storage::take_over(LogContents&& contents) {
  const wire::LogHead& head = contents.head;
  if (head.group() != environment_.cluster() || head.name() != name_) {
    throw ConfigError(
        fmt::format("the log in {} is that of {} in the cluster {}; use another log_dir", location_,
                    config::excerpt(head.name()), config::excerpt(head.group())));
  }
  state_ = head.update().state();
  if (state_.went_back() || contents.copied) {
    throw Error(fmt::format(
        "the log in {} is {}, so this member must not vote with it. Move that folder away and "
        "start "
        "the member again: the other voters will give it a new log. If they have none, see 'covey "
        "raft-log --help'",
        location_,
        state_.went_back() ? "older than it once was" : "a copy, and may be out of date"));
  }
  log_.set_snapshot(std::make_shared<const Snapshot>(Snapshot{head.snapshot(), contents.snapshot}));
  for (wire::Entry& entry : *contents.head.mutable_update()->mutable_entries()) {
    log_.put(log_.last() + 1, std::move(entry));
  }
}

wire::VoterState& Storage::change_state() {
  note_change();
  return state_;
}

void Storage::put(Index index, wire::Entry entry) {
  log_.put(index, std::move(entry));
  first_unwritten_ = std::min(first_unwritten_, index);
  note_change();
}

void Storage::set_snapshot(std::shared_ptr<const Snapshot> snapshot) {
  log_.set_snapshot(std::move(snapshot));
  rewrite_due_ = true;
  note_change();
}

void Storage::note_change() {
  length_timer_.start_within(length_sync_delay);
  request_write();
}

void Storage::request_write() {
  if (!std::exchange(changed_, true) && !writing_) write_timer_.start({});
}

void Storage::after_sync(std::function<void()> action) {
  if (!changed_ && !writing_) return action();
  (changed_ ? after_next_write_ : after_this_write_).push_back(std::move(action));
}

wire::LogUpdate Storage::update_from(Index first) const {
  wire::LogUpdate update;
  *update.mutable_state() = state_;
  update.set_first(first);
  for (Index index = first; index <= log_.last(); ++index) *update.add_entries() = *log_.at(index);
  return update;
}

wire::LogHead Storage::head() const {
  wire::LogHead head;
  head.set_group(environment_.cluster());
  head.set_name(name_);
  *head.mutable_snapshot() = log_.snapshot()->info;
  *head.mutable_update() = update_from(head.snapshot().index() + 1);
  return head;
}

void Storage::write() {
  std::function<void(LogFile&)> job;
  if (std::exchange(rewrite_due_, false)) {
    job = [whole = head(), state = log_.snapshot()->state](LogFile& file) {
      file.rewrite(whole, state.view());
    };
  } else {
    job = [update = update_from(first_unwritten_)](LogFile& file) { file.append(update); };
  }
  first_unwritten_ = log_.last() + 1;
  changed_ = false;
  writing_ = true;
  after_this_write_ = std::exchange(after_next_write_, {});
  const auto error = std::make_shared<std::string>();
  environment_.run_off_loop(
      [file = file_, job = std::move(job), with_length = std::exchange(length_due_, false), error] {
        try {
          job(*file);
          if (with_length) file->sync_length();
        } catch (const std::exception& fault) {
          *error = fault.what();
        }
      },
      [this, error] { finish_write(*error); });
}

/// After a failed sync nobody knows what the disk holds, so the write is never tried again.
void Storage::finish_write(const std::string& error) {
  if (!error.empty()) return failed_(error);
  ++syncs_;
  writing_ = false;
  const Actions due = std::exchange(after_this_write_, {});
  if (changed_) write();
  for (const auto& action : due) action();
}

}  // namespace covey::raft
