#include "scheduler/intake/intake.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::intake {
namespace {

using namespace std::chrono_literals;

constexpr Duration scan_pause = 200ms;
/// After a scan, the folder is left alone for this many times as long as the scan took.
constexpr int scan_rest = 4;
constexpr Duration longest_scan_pause = 30s;
constexpr Duration fault_pause = 1s;
constexpr Duration process_check_interval = 5s;
constexpr Duration tidying_interval = 1h;
constexpr Duration hung_after = 15s;
constexpr Duration rejection_shown_for = 1h;
/// Another node's batch is left to it for this long, and a second more for each 10 MB. Finishing it
/// too early is only a waste.
constexpr Duration batch_patience = 2s;
constexpr std::int64_t patient_bytes_per_second = 10'000'000;
/// That of another intake is best finished by that one, which knows where its files go.
constexpr Duration rival_batch_patience = 60s;

Duration patience_for(const Batch& batch, const std::string& intake) {
  std::int64_t bytes = 0;
  for (const Batch::Entry& entry : batch.entries) bytes += entry.reason.empty() ? entry.size : 0;
  return (batch.intake == intake ? batch_patience : rival_batch_patience) +
         std::chrono::seconds(bytes / patient_bytes_per_second);
}

}  // namespace

Intake::Intake(Plan plan, std::shared_ptr<Files> files, const StoreIdentities& identities,
               Starter& starter, runtime::Host& host)
    : plan_(std::move(plan)),
      folder_(std::make_shared<Folder>(std::move(files), plan_, identities)),
      starter_(starter),
      host_(host),
      trouble_(host, "intake " + plan_.id),
      rejection_(host, "intake " + plan_.id),
      untidy_(host, "intake " + plan_.id) {}

template <typename Work, typename Next>
void Intake::with_folder(Work work, Next next) {
  struct Answer {
    std::invoke_result_t<Work, Folder&> value{};
    std::string error;
  };
  const auto answer = std::make_shared<Answer>();
  call_began_ = host_.now();
  host_.execute(
      [folder = folder_, answer, work = std::move(work)] {
        try {
          answer->value = work(*folder);
        } catch (const std::exception& error) {
          answer->error = error.what();
        }
      },
      [this, answer, next = std::move(next)] {
        call_began_.reset();
        answer->error.empty() ? next(std::move(answer->value))
                              : end_round(answer->error, fault_pause);
      },
      runtime::AtStop::abandon);
}

bool Intake::hung() const {
  return call_began_ && host_.now() - *call_began_ >= hung_after;
}

void Intake::advance(bool paused) {
  const TimePoint now = host_.now();
  paused_ = paused;
  if (hung()) {
    trouble_.set(fmt::format("a call on {} has not returned for over {} s; its mount may hang",
                             plan_.folder.native(), hung_after / 1s));
  }
  if (now - rejected_at_ > rejection_shown_for) rejection_.set({});
  if (busy_ || now < next_round_) return;
  busy_ = true;
  now >= next_tidying_&& survey_.census.inode != 0 ? tidy() : look();
}

void Intake::end_round(const std::string& error, Duration pause) {
  busy_ = false;
  next_round_ = host_.now() + pause;
  trouble_.set(error);
}

void Intake::tidy() {
  with_folder(
      [now = host_.wall_time()](Folder& folder) -> std::pair<bool, std::string> {
        try {
          return {folder.tidy(now), {}};
        } catch (const std::system_error& error) {
          return {false, fmt::format("old files are not deleted: {}", error.what())};
        }
      },
      [this](const std::pair<bool, std::string>& result) {
        const auto& [more, error] = result;
        next_tidying_ = host_.now() + (more ? scan_pause : error.empty() ? tidying_interval : 1min);
        untidy_.set(error);
        busy_ = false;
      });
}

void Intake::look() {
  const TimePoint began = host_.now();
  const bool scans = began >= next_scan_;
  with_folder(
      [scans, began, ended = scan_ended_](Folder& folder) {
        if (scans) folder.scan(began, ended);
        return folder.survey();
      },
      [this, scans, began](Folder::Survey survey) {
        const TimePoint now = host_.now();
        survey_ = std::move(survey);
        if (scans) {
          scan_ended_ = now;
          next_scan_ = now + std::clamp(scan_rest * (now - began), scan_pause, longest_scan_pause);
        }
        if (!starter_.ready()) return end_round(survey_.fault, scan_pause);
        if (!survey_.open_batch.empty()) return consider(survey_.open_batch);
        const bool takes_files = survey_.has_complete && !paused_;
        if (takes_files || now >= next_choice_) return take(takes_files);
        end_round(process_fault_.empty() ? survey_.fault : process_fault_, next_scan_ - now);
      });
}

/// Without files to take, this only finds out whether the process could be started.
void Intake::take(bool takes_files) {
  starter_.choose(plan_.rule.process, [this, takes_files](const Starter::Choice& choice) {
    process_fault_ = choice.error;
    next_choice_ = host_.now() + (choice.version ? process_check_interval : fault_pause);
    if (!choice.version) return end_round(choice.error, fault_pause);
    if (!takes_files || !starter_.ready()) return end_round(survey_.fault, {});
    const std::int64_t room = starter_.room(*choice.version);
    if (room <= 0) return end_round(starter_.why_full(*choice.version), scan_pause);
    with_folder([token = own_batch_ = new_token(), room,
                 now = host_.wall_time()](Folder& folder) { return folder.open(token, room, now); },
                [this, version = choice.version](std::optional<Batch> batch) {
                  if (!batch) return end_round(survey_.fault, {});
                  store(std::make_shared<Batch>(std::move(*batch)), *version);
                });
  });
}

/// Finishes an open batch if it is this intake's own, or if its node seems to have left it.
void Intake::consider(const std::string& token) {
  if (std::exchange(seen_batch_, token) != token) seen_since_ = host_.now();
  const bool own = token == own_batch_;
  if (!own && host_.now() - seen_since_ < batch_patience)
    return end_round(survey_.fault, scan_pause);
  with_folder([token](Folder& folder) { return folder.find(token); },
              [this, own](std::optional<Batch> batch) {
                if (!batch) return end_round(survey_.fault, {});
                if (!own && host_.now() - seen_since_ < patience_for(*batch, plan_.id))
                  return end_round(survey_.fault, scan_pause);
                own_batch_ = batch->token;
                resume(std::make_shared<Batch>(std::move(*batch)));
              });
}

void Intake::resume(const SharedBatch& batch) {
  starter_.choose(batch->rule.process, [this, batch](const Starter::Choice& choice) {
    if (!choice.version) {
      return end_round("the files that were being taken cannot be stored: " + choice.error,
                       fault_pause);
    }
    with_folder(
        [batch](Folder& folder) {
          folder.load(*batch);
          return batch;
        },
        [this, version = choice.version](const SharedBatch& loaded) { store(loaded, *version); });
  });
}

void Intake::store(const SharedBatch& batch, const process::ProcessDefinition& version) {
  if (std::ranges::none_of(batch->entries, &Batch::Entry::present)) return close(batch);
  std::vector<store::Submission> submissions;
  IntakeCounts counts{.last_taken = host_.wall_time()};
  for (std::size_t index = 0; index < batch->entries.size(); ++index) {
    Batch::Entry& entry = batch->entries[index];
    if (!entry.present) continue;
    if (!entry.reason.empty()) {
      ++counts.rejected;
      counts.last_rejection = shown_name(entry.name) + ": " + entry.reason;
      continue;
    }
    ++counts.taken;
    store::Submission& submission = submissions.emplace_back();
    submission.instance.key = fmt::format("intake/{}/{}", batch->token, index);
    submission.instance.label = entry.name;
    submission.instance.order_key = batch->rule.order_key;
    submission.instance.attributes = {{"intake", batch->intake}};
    submission.document = std::exchange(entry.document, {});
    submission.digest = entry.digest;
  }
  starter_.start(
      version, std::move(submissions),
      [id = batch->intake, token = batch->token, counts](store::Store& store, const auto&) {
        store.edit_settings(
            [&](store::ClusterSettings& settings) { count_batch(settings, id, token, counts); });
      },
      [this, batch](const std::string& error) {
        error.empty() ? close(batch) : end_round(error, fault_pause);
      });
}

void Intake::close(const SharedBatch& batch) {
  with_folder([batch, attempt = new_token(), now = host_.wall_time()](
                  Folder& folder) { return folder.close(*batch, attempt, now); },
              [this](const std::vector<std::string>& rejections) {
                if (!rejections.empty()) {
                  const std::size_t more = rejections.size() - 1;
                  rejection_.set(rejections.front() +
                                 (more > 0 ? fmt::format(" ({} more are rejected)", more) : ""));
                  rejected_at_ = host_.now();
                }
                end_round(survey_.fault, {});
              });
}

std::string Intake::new_token() {
  const std::int64_t first = host_.random();
  return fmt::format("{:016x}{:08x}", first, host_.random() >> 31);
}

Report::Intake Intake::report() const {
  const FolderWatch::Census& census = survey_.census;
  return {plan_.folder, census.inode, census.pending, census.ignored,
          trouble_.text().empty() ? untidy_.text() : trouble_.text()};
}

void Intake::add_warnings(std::vector<std::string>& warnings) const {
  for (const Trouble* each : {&trouble_, &rejection_, &untidy_}) {
    if (!each->text().empty()) warnings.push_back(each->warning());
  }
}

}  // namespace covey::intake
