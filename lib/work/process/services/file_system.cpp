// Sterling's File System adapter.
//
// A file that is to be deleted is first moved to a hidden folder, from which no other instance
// collects and in which a repeat of this operation finds it again. It is deleted only once it has
// been stored.
#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "process/files.h"
#include "process/services/call.h"
#include "process/services/types.h"

namespace covey::process::services {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view hidden_prefix = ".covey-";
constexpr double most_collected = 5000;
constexpr int deleting_stage = 1;

fs::path folder_in(const Call& call, const std::string& parameter) {
  const fs::path folder = checked_path(call.guarded(parameter));
  if (!is_directory(folder)) throw PassingFault("there is no folder " + folder.string());
  return folder;
}

class Collector {
 public:
  explicit Collector(Call& call)
      : call_(call),
        folder_(folder_in(call, "collectionFolder")),
        claims_(folder_ / fmt::format("{}{}-{}-{:x}", hidden_prefix, call.context.instance,
                                      call.task.row->submitted, call.context.visit)) {}

  void collect() {
    refuse_misspelling();
    const bool deletes = call_.flag("deleteAfterCollect", true);
    const bool joins = call_.flag("concatenateFiles", false);
    const bool several = joins || call_.flag("collectMultiple", false);
    if (several && !joins) drop_earlier_documents();
    const double wanted = call_.number("maxCollect", -1, most_collected).value_or(0);
    const auto limit = static_cast<std::size_t>(!several     ? 1
                                                : wanted > 0 ? wanted
                                                             : most_collected);
    std::vector<fs::path> files = !deletes                          ? complete_files()
                                  : call_.task.collected != nullptr ? note_collected(limit)
                                                                    : claim(limit);
    if (!deletes && wanted <= 0 && several && files.size() > limit)
      throw Fault(fmt::format("over {} files match; set maxCollect", limit));
    files.resize(std::min(files.size(), limit));
    if (files.empty() && !call_.flag("noFilesSetSuccess", false))
      throw PassingFault("No file to collect");
    several && !joins ? reply_with_each(files) : reply_with_one(files);
    call_.remark = fmt::format("{} collected", files.size());
    call_.takes_only_copy = deletes && !files.empty() && call_.task.collected == nullptr;
    if (call_.takes_only_copy) call_.wait = {.stage = deleting_stage, .answer = claims_};
  }

  /// Gives the files their names back. Where a new file has taken one, it gets a number in front.
  static void give_back(const fs::path& claims) {
    std::error_code error;
    for (fs::directory_iterator each(claims, error), end; each != end; each.increment(error)) {
      const std::string name = each->path().filename();
      fs::path home = claims.parent_path() / name;
      for (int number = 2; exists(home, error); ++number)
        home.replace_filename(fmt::format("{}-{}", number, name));
      rename(each->path(), home, error);
    }
    remove(claims, error);
  }

 private:
  /// Without one of these two, other files would be deleted than were meant.
  void refuse_misspelling() const {
    for (const Assign& each : call_.activity.output()) {
      const std::string meant = config::closest(each.to(), {"deleteAfterCollect", "filter"});
      if (!meant.empty() && meant != each.to())
        throw Fault(fmt::format("there is no parameter {}; did you mean {}?", each.to(), meant));
    }
  }

  /// An earlier batch must not pass for this one, nor be dropped unread.
  void drop_earlier_documents() const {
    std::vector<xml::Element> earlier = call_.data.process_data().children();
    std::erase_if(earlier,
                  [](xml::Element each) { return !each.name().starts_with("FSA_Document"); });
    const std::string note = iterated_note(call_.data);
    const bool was_read = !call_.data.instance.note(note).empty();
    if (!was_read && std::ranges::any_of(earlier, [](xml::Element each) {
          return each.attribute(xml::document_attribute).has_value();
        }))
      throw Fault(
          "the files collected before are still in FSA_Document1 and so on; release those first");
    std::ranges::for_each(earlier, &xml::Element::remove);
    call_.data.instance.set_note(note, "");
  }

  /// In Sterling's filters only `*` and `?` are special.
  std::string pattern() const {
    call_.refuse_if_empty("filter");
    std::string escaped;
    for (const char c : call_.text("filter", "*"))
      escaped.append(c == '[' || c == '\\' ? "\\" : "") += c;
    return escaped;
  }

  std::vector<fs::path> note_collected(std::size_t limit) {
    CollectedFiles& collected = *call_.task.collected;
    std::vector<fs::path> files;
    for (const fs::path& file : complete_files()) {
      if (files.size() < limit && collected.add(file)) files.push_back(file);
    }
    call_.undo = [&collected, files] {
      for (const fs::path& file : files) collected.forget(file);
    };
    return files;
  }

  std::vector<fs::path> complete_files() const {
    const std::string filter = pattern();
    const bool takes_empty = call_.flag("collectZeroByteFiles", false);
    const std::chrono::duration<double> age(
        call_.number("fileModTimeThreshold", 0, 1e9).value_or(30));
    std::vector<fs::path> files;
    for (const fs::directory_entry& each : fs::directory_iterator(folder_)) {
      const std::string name = each.path().filename();
      std::error_code gone;  // Another instance may collect it meanwhile.
      if (name.starts_with(filter.starts_with('.') ? hidden_prefix : ".") ||
          !config::matches(filter.c_str(), name) || !is_regular_file(each.symlink_status(gone)) ||
          (!takes_empty && each.file_size(gone) == 0))
        continue;
      const fs::file_time_type written = each.last_write_time(gone);
      if (!gone && (age.count() == 0 || fs::file_time_type::clock::now() - written >= age))
        files.push_back(each.path());
    }
    std::ranges::sort(files);
    return files;
  }

  std::vector<fs::path> claim(std::size_t limit) {
    call_.undo = [claims = claims_] { give_back(claims); };
    std::vector<fs::path> claimed;
    if (exists(claims_)) claimed.assign(fs::directory_iterator(claims_), {});
    std::ranges::sort(claimed);
    if (!claimed.empty()) return claimed;
    std::uintmax_t bytes = 0;
    for (const fs::path& file : complete_files()) {
      std::error_code error;
      const std::uintmax_t size = file_size(file, error);
      if (error) continue;
      bytes += size;
      if (claimed.size() == limit || (bytes > store::max_document_bytes && !claimed.empty())) break;
      create_directory(claims_);
      rename(file, claims_ / file.filename(), error);
      if (!error) claimed.push_back(claims_ / file.filename());
      if (error && error != std::errc::no_such_file_or_directory)
        throw fs::filesystem_error("cannot collect", file, error);
    }
    if (claimed.empty()) give_back(claims_);
    return claimed;
  }

  void reply_with_one(const std::vector<fs::path>& files) {
    if (files.empty()) return;
    std::string content = read_file(files.front(), store::max_document_bytes);
    for (const fs::path& file : std::span(files).subspan(1))
      content += read_file(file, store::max_document_bytes - content.size());
    const std::string name = files.front().filename();
    call_.reply_document({name, "", Bytes(std::move(content))});
    call_.reply.root().add("FileName", xml::printable(name));
  }

  void reply_with_each(const std::vector<fs::path>& files) {
    int number = 0;
    for (const fs::path& file : files) {
      call_.reply_document({file.filename(), "", Bytes(read_file(file, store::max_document_bytes))},
                           fmt::format("FSA_Document{}", ++number));
    }
    call_.reply.root().add("FSA_DocumentCount", std::to_string(number));
  }

  Call& call_;
  const fs::path folder_;
  const fs::path claims_;
};

void attach(Call& call) {
  const fs::path file = checked_path(call.guarded("attachFile"));
  if (!is_regular_file(file))
    throw PassingFault("No file to collect", file.string() + " is missing");
  call.reply_document({file.filename(), "", Bytes(read_file(file, store::max_document_bytes))});
  call.reply.root().add("FileName", xml::printable(file.filename().string()));
}

std::string extracted_name(Call& call, const Document& document) {
  std::string name =
      call.flag("assignFilename", true) ? call.guarded("assignedFilename", false) : "";
  if (name.empty() && call.assign_of("assignedFilename") != nullptr &&
      call.flag("assignFilename", true))
    throw Fault("assignedFilename is empty");
  if (name.empty()) name = fs::path(document.name).filename();
  if (name.empty()) name = "%^.dat";
  // It is the same after a crash, so that the repeat replaces the file.
  if (const std::size_t at = name.find("%^"); at != name.npos)
    name.replace(at, 2, call.data.unique_id());
  return checked_file_name(name);
}

void extract(Call& call) {
  const Document document = call.primary();
  const fs::path file = folder_in(call, "extractionFolder") / extracted_name(call, document);
  (call.flag("appendOnExtract", false) ? append_to_file : replace_file)(file,
                                                                        document.content.view());
  call.remark = file;
}

}  // namespace

void file_system(Call& call) {
  try {
    if (call.waited.stage == deleting_stage) {
      std::error_code error;
      call.replies = false;
      fs::remove_all(call.waited.answer, error);
      if (error)
        call.remark = fmt::format("the collected files are left in {}", call.waited.answer);
      return;
    }
    call.required("Action");
    if (call.choice("Action", {"fs_collect", "fs_extract"}) == "fs_extract") return extract(call);
    call.text("attachFile").empty() ? Collector(call).collect() : attach(call);
  } catch (const std::system_error& error) {
    if (!is_fault_of_surroundings(error.code())) throw PassingFault(error.what());
    call.postpone(error.what());
  }
}

}  // namespace covey::process::services
