#include "simulated_work/file_system.h"

#include <system_error>
#include <vector>

namespace covey::sim {

using intake::FileInfo;

class FileSystem::Client final : public intake::Files {
 public:
  Client(FileSystem& system, Hook hook) : system_(system), hook_(std::move(hook)) {}

  bool list(const Path& folder, const std::function<bool(const std::string&)>& visit) override {
    hook_("list", folder);
    if (!system_.entries_.contains(folder)) return false;
    std::vector<std::string> found;
    for (auto [each, end] = system_.under(folder); each != end; ++each) {
      std::string name = each->first.substr(folder.native().size() + 1);
      if (name.find('/') == name.npos) found.push_back(std::move(name));
    }
    for (const std::string& name : found) {
      if (!visit(name)) break;
    }
    return true;
  }

  std::optional<FileInfo> info(const Path& path) override {
    hook_("info", path);
    const auto found = system_.entries_.find(path.filename() == "." ? path.parent_path() : path);
    return found == system_.entries_.end() ? std::nullopt : std::optional(found->second.info);
  }

  std::optional<std::string> read(const Path& path, std::size_t limit) override {
    hook_("read", path);
    const auto found = system_.entries_.find(path);
    if (found == system_.entries_.end() || found->second.info.kind != FileInfo::Kind::regular)
      return std::nullopt;
    return found->second.content.substr(0, limit);
  }

  void write(const Path& path, std::string_view content) override {
    hook_("write", path);
    require_parent(path);
    system_.put(path, std::string(content));
  }

  void make_folder(const Path& path) override {
    hook_("make_folder", path);
    require_parent(path);
    system_.make_folder(path);
  }

  Move move(const Path& from, const Path& to) override {
    hook_("move", from);
    return system_.move(from, to);
  }

  void remove(const Path& path) override {
    hook_("remove", path);
    if (const auto [first, end] = system_.under(path); first == end) system_.entries_.erase(path);
  }

  void sync(const Path& folder) override { hook_("sync", folder); }

 private:
  void require_parent(const Path& path) const {
    if (!system_.entries_.contains(path.parent_path()))
      throw std::system_error(std::make_error_code(std::errc::no_such_file_or_directory), path);
  }

  FileSystem& system_;
  const Hook hook_;
};

FileSystem::FileSystem(Timeline& time) : time_(time) {
  make_folder("/");
}

std::shared_ptr<intake::Files> FileSystem::client(Hook hook) {
  return std::make_shared<Client>(*this, std::move(hook));
}

auto FileSystem::under(const Path& folder) const
    -> std::pair<Entries::const_iterator, Entries::const_iterator> {
  // The character `0` follows `/`.
  return {entries_.lower_bound(folder.native() + "/"), entries_.lower_bound(folder.native() + "0")};
}

void FileSystem::make_folder(const Path& path) {
  if (!entries_.contains(path)) put(path, {}, FileInfo::Kind::folder);
}

void FileSystem::put(const Path& path, std::string content, FileInfo::Kind kind) {
  const FileInfo info{kind, ++inodes_, std::ssize(content), now(), now()};
  entries_[path] = {info, std::move(content)};
}

void FileSystem::append(const Path& path, const std::string& more) {
  Entry& entry = entries_.at(path);
  entry.content += more;
  entry.info.size = std::ssize(entry.content);
  entry.info.modified = entry.info.changed = now();
}

intake::Files::Move FileSystem::move(const Path& from, const Path& to) {
  using Move = intake::Files::Move;
  if (!entries_.contains(from) || !entries_.contains(to.parent_path())) return Move::missing;
  if (entries_.contains(to)) return Move::taken;
  std::vector<std::string> paths{from};
  for (auto [each, end] = under(from); each != end; ++each) paths.push_back(each->first);
  for (const std::string& path : paths) {
    auto entry = entries_.extract(path);
    entry.key() = to.native() + path.substr(from.native().size());
    entries_.insert(std::move(entry));
  }
  entries_.at(to).info.changed = now();
  return Move::moved;
}

std::map<std::string, std::string> FileSystem::files_under(const Path& folder) const {
  std::map<std::string, std::string> files;
  for (auto [each, end] = under(folder); each != end; ++each) {
    if (each->second.info.kind != FileInfo::Kind::folder)
      files[each->first.substr(folder.native().size() + 1)] = each->second.content;
  }
  return files;
}

}  // namespace covey::sim
