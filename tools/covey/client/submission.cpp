#include "client/submission.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <deque>
#include <nlohmann/json.hpp>
#include <thread>

#include "client/display.h"
#include "config/text.h"
#include "http/base64.h"

namespace covey::tool {
namespace {

constexpr std::size_t batch_files = 500;
constexpr std::size_t batch_file_bytes = std::size_t{256} << 10;
constexpr std::size_t batch_total_bytes = std::size_t{4} << 20;
constexpr std::size_t ids_per_poll = 400;
constexpr std::chrono::seconds longest_absence(30);
constexpr std::chrono::seconds busy_pause(1);

[[noreturn]] void refuse_file(const std::string& path, const std::string& cause) {
  throw ConfigError(fmt::format("{}: {}", printable(path), cause));
}

void check_file_size(const std::string& path, std::size_t size, std::size_t limit) {
  if (size > limit) refuse_file(path, fmt::format("over the node's limit of {} bytes", limit));
}

/// Throws unless the file can be submitted. Returns its size, which is zero for a pipe.
std::size_t check_file(const std::string& path, std::size_t limit) {
  struct stat about{};
  if (path == "-") return 0;
  if (stat(path.c_str(), &about) != 0 || access(path.c_str(), R_OK) != 0) {
    refuse_file(path, std::generic_category().message(errno));
  }
  if (S_ISDIR(about.st_mode)) refuse_file(path, "this is a folder; name its files");
  check_file_size(path, about.st_size, limit);
  return about.st_size;
}

/// Repeats `call` while the node is busy, until the patience is used up. The call is told how many
/// milliseconds are left.
Json call_patiently(std::int64_t patience, const std::function<Json(std::int64_t)>& call) {
  using std::chrono::milliseconds;
  const TimePoint deadline = Clock::now() + milliseconds(patience);
  for (;;) {
    try {
      return call(patience);
    } catch (const NodeBusy&) {
      if (Clock::now() >= deadline) throw;
    }
    std::this_thread::sleep_until(std::min<TimePoint>(deadline, Clock::now() + busy_pause));
    patience = std::max<std::int64_t>((deadline - Clock::now()) / milliseconds(1), 0);
  }
}

/// Throws unless the node has the process. Returns the size of the largest document that the node
/// accepts.
std::size_t check_process(const NodeClient& node, const std::string& process,
                          std::int64_t patience) {
  const Json answer = call_patiently(patience, [&](std::int64_t) { return node.get("processes"); });
  std::vector<std::string> names;
  for (const Json& each : answer.at("processes")) names.push_back(each.at("name"));
  if (std::ranges::find(names, process) != names.end()) return answer.at("max_document_bytes");
  throw ConfigError(printable(fmt::format("the node has no process '{}'; it has {}", process,
                                          names.empty() ? "none" : config::join(names))));
}

/// Gathers small documents into batches, and sends large ones alone.
class Uploader {
 public:
  Uploader(const NodeClient& node, Query query, std::int64_t patience)
      : node_(node), query_(std::move(query)), patience_(patience) {}

  void add(SubmittedFile& file, const std::string& document) {
    if (document.size() > batch_file_bytes) {
      flush();
      const auto upload = [&](Query query) {
        query.insert({{"label", label_of(file.path)}, {"key", file.key}});
        return node_.upload("instances", query, document);
      };
      try {
        note(file, send(upload));
      } catch (const NodeRefused& refusal) {
        note_conflicts(refusal, {&file});
      }
      return;
    }
    documents_.push_back(
        {{"label", label_of(file.path)}, {"key", file.key}, {"base64", http::to_base64(document)}});
    files_.push_back(&file);
    bytes_ += document.size();
    if (files_.size() == batch_files || bytes_ >= batch_total_bytes) flush();
  }

  void flush() {
    while (!files_.empty()) {
      try {
        const Json batch = Json::object({{"documents", documents_}});
        const auto post = [&](const Query& query) {
          return node_.post_json("batches", batch, query);
        };
        const Json receipts = send(post).at("instances");
        for (std::size_t i = 0; i < files_.size(); ++i) note(*files_[i], receipts.at(i));
        files_.clear();
      } catch (const NodeRefused& refusal) {
        note_conflicts(refusal, files_);
        drop_refused();
      }
    }
    documents_.clear();
    bytes_ = 0;
  }

 private:
  Json send(const std::function<Json(Query)>& request) const {
    return call_patiently(patience_, [&](std::int64_t left) {
      Query query = query_;
      query.emplace("patience", std::to_string(left));
      return request(std::move(query));
    });
  }

  /// Marks the files whose keys are known with other content. Throws the refusal again if it has
  /// any other cause.
  static void note_conflicts(const NodeRefused& refusal, const std::vector<SubmittedFile*>& files) {
    const Json conflicts = Json::parse(refusal.answer).value("conflicts", Json::array());
    if (conflicts.empty()) throw refusal;
    for (const Json& conflict : conflicts) {
      SubmittedFile& file = *files.at(conflict.at("index"));
      file.refused = true;
      file.key_owner = conflict.at("id");
    }
  }

  /// Takes the refused files out of the batch. The node stored none of that batch, so the rest must
  /// be sent again.
  void drop_refused() {
    for (std::size_t i = files_.size(); i-- > 0;) {
      if (files_[i]->refused) documents_.erase(i);
    }
    std::erase_if(files_, [](const SubmittedFile* file) { return file->refused; });
  }

  static void note(SubmittedFile& file, const Json& receipt) {
    file.id = receipt.at("id");
    file.duplicate = receipt.at("duplicate");
    file.purged_as = receipt.value("purged", "");
    file.warning = receipt.value("warning", "");
  }

  const NodeClient& node_;
  const Query query_;
  const std::int64_t patience_;
  Json documents_ = Json::array();
  std::vector<SubmittedFile*> files_;
  std::size_t bytes_ = 0;
};

/// Asks the node about the files at the front of `pending`, and removes those whose instances have
/// ended.
void poll_files(const NodeClient& node, std::deque<SubmittedFile*>& pending) {
  const auto last = pending.begin() + std::min(pending.size(), ids_per_poll);
  std::string ids;
  for (auto file = pending.begin(); file != last; ++file) ids += fmt::format("{},", (*file)->id);
  const Json answer = node.get("instances", {{"id", ids}});
  std::map<std::int64_t, const Json*> rows;
  for (const Json& row : answer.at("instances")) rows[row.at("id")] = &row;

  const auto ended = [&](SubmittedFile* file) {
    const Json* row = rows[file->id];
    if (!row) {
      file->state = file->purged_as.empty() ? "missing" : file->purged_as;
      if (file->purged_as.empty()) file->error = "the node no longer knows it";
      return true;
    }
    if (row->at("state") == "waiting" || row->at("state") == "running") return false;
    file->state = row->at("state");
    file->node = row->at("node");
    file->error = row->at("error");
    file->result_bytes = row->at("document_bytes");
    return true;
  };
  pending.erase(std::remove_if(pending.begin(), last, ended), last);
}

}  // namespace

std::string read_document(const std::string& path, std::size_t limit) {
  std::string document;
  document.reserve(check_file(path, limit));
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"), std::fclose);
  char piece[1 << 16];
  while (const std::size_t size = file ? std::fread(piece, 1, sizeof piece, file.get()) : 0) {
    check_file_size(path, document.size() + size, limit);
    document.append(piece, size);
  }
  if (!file || std::ferror(file.get())) refuse_file(path, std::generic_category().message(errno));
  return document;
}

std::string label_of(const std::string& path) {
  // A byte that is not UTF-8 is replaced by three bytes, and the label must still fit the store.
  constexpr std::size_t kept_bytes = 300;
  const std::string tail = path.substr(path.size() - std::min(path.size(), kept_bytes));
  return Json::parse(Json(tail).dump(-1, ' ', false, Json::error_handler_t::replace));
}

void submit_files(const NodeClient& node, const std::string& process,
                  std::vector<SubmittedFile>& files, const SubmitOptions& options) {
  const std::size_t limit = check_process(node, process, options.patience_milliseconds);
  for (const SubmittedFile& file : files) {
    check_file(file.path, limit);
    // A key that is not UTF-8 is refused. Replacing its bad bytes, as is done for a label, could
    // make two different keys equal.
    const auto written = [key = Json(file.key)](auto way) { return key.dump(-1, ' ', false, way); };
    if (written(Json::error_handler_t::replace) != written(Json::error_handler_t::ignore)) {
      refuse_file(file.path, "its key is not UTF-8");
    }
  }
  Query query = options.parameters;
  query.emplace("process", process);
  if (options.run_if_changed) query.emplace("if_changed", "run");
  Uploader uploader(node, std::move(query), options.patience_milliseconds);
  for (SubmittedFile& file : files) uploader.add(file, read_document(file.path, limit));
  uploader.flush();
}

void await_files(const NodeClient& node, const std::vector<SubmittedFile*>& files,
                 const std::function<bool(std::size_t)>& go_on) {
  using std::chrono::milliseconds;
  std::deque<SubmittedFile*> pending(files.begin(), files.end());
  TimePoint answered = Clock::now();
  for (milliseconds pause(5); !pending.empty(); pause = std::min(pause * 2, milliseconds(100))) {
    const std::size_t before = pending.size();
    try {
      poll_files(node, pending);
      answered = Clock::now();
    } catch (const NodeUnavailable& error) {
      if (Clock::now() - answered > longest_absence) {
        throw Error(fmt::format(
            "{}. {} instances had not finished; unless the store is `memory`, they stay in it",
            error.what(), pending.size()));
      }
    }
    if (!go_on(files.size() - pending.size())) return;
    const bool keeping_up = before - pending.size() < ids_per_poll / 2;
    if (keeping_up && !pending.empty()) std::this_thread::sleep_for(pause);
  }
}

}  // namespace covey::tool
