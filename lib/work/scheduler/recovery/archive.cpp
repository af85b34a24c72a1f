#include "scheduler/recovery/archive.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "process/stored_data.h"
#include "runtime/spawn.h"

namespace covey::scheduler {
namespace {

namespace fs = std::filesystem;

/// Gets its name only once it is whole. Only the node's user can read it, as with a SQLite store.
class ArchiveFile {
 public:
  explicit ArchiveFile(fs::path path)
      : path_(std::move(path)),
        partial_(path_.parent_path() / fmt::format(".{}.partial", store::random_identity())),
        file_(::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "open") {}
  ~ArchiveFile() { ::unlink(partial_.c_str()); }
  ArchiveFile(const ArchiveFile&) = delete;
  ArchiveFile& operator=(const ArchiveFile&) = delete;

  void write(std::string_view text) {
    buffer_ += text;
    if (buffer_.size() >= buffer_bytes) flush();
  }

  void write_base64(std::string_view bytes) {
    constexpr std::size_t piece_bytes = 3 << 16;
    for (std::size_t at = 0; at < bytes.size(); at += piece_bytes) {
      const std::string_view piece = bytes.substr(at, piece_bytes);
      std::string text((piece.size() + 2) / 3 * 4, '\0');
      EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                      reinterpret_cast<const unsigned char*>(piece.data()),
                      static_cast<int>(piece.size()));
      write(text);
    }
  }

  /// Syncs the file, and then each folder from its own up to `top`.
  void finish(const fs::path& top) {
    flush();
    if (::fsync(file_.get()) != 0) runtime::throw_errno("fsync");
    fs::rename(partial_, path_);
    for (const fs::path& folder : {path_.parent_path(), path_.parent_path().parent_path(), top}) {
      const runtime::Descriptor opened(::open(folder.c_str(), O_RDONLY | O_CLOEXEC), "open");
      if (::fsync(opened.get()) != 0) runtime::throw_errno("fsync");
    }
  }

 private:
  static constexpr std::size_t buffer_bytes = 1 << 20;

  void flush() {
    for (std::string_view rest = buffer_; !rest.empty();) {
      const ssize_t wrote = ::write(file_.get(), rest.data(), rest.size());
      if (wrote < 0 && errno != EINTR) runtime::throw_errno("write");
      if (wrote > 0) rest.remove_prefix(wrote);
    }
    buffer_.clear();
  }

  const fs::path path_;
  const fs::path partial_;
  const runtime::Descriptor file_;
  std::string buffer_;
};

/// A process's name may have any characters, and be longer than a folder's can.
std::string archive_folder_name(const std::string& process) {
  std::string name = process.substr(0, 100);
  for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' ? c : '_';
  return name;
}

nlohmann::json archived_fields(store::Store& store, const store::Instance& row) {
  nlohmann::json history = nlohmann::json::array();
  for (const store::Event& event : store.history(row.id)) {
    history.push_back({{"time", event.time},
                       {"node", event.node},
                       {"step", event.step},
                       {"outcome", event.outcome},
                       {"seconds", static_cast<double>(event.microseconds) / 1e6},
                       {"detail", event.detail}});
  }
  nlohmann::json fields{{"id", row.id},
                        {"process", row.process},
                        {"state", store::to_string(row.state)},
                        {"key", row.key},
                        {"label", row.label},
                        {"order_key", row.order_key},
                        {"attributes", row.attributes},
                        {"submitted", row.submitted},
                        {"updated", row.updated},
                        {"error", row.error},
                        {"history", std::move(history)}};
  if (!store::links_of(row).attachments.empty())
    fields["process_data"] = process::stored_process_data(store, row.id).value_or("");
  return fields;
}

void write_instance(store::Store& store, const store::Instance& row, ArchiveFile& file) {
  std::string line =
      archived_fields(store, row).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  // The documents follow piece by piece, since each may be large.
  line.pop_back();
  file.write(line);
  for (const auto& [name, id] :
       {std::pair("original", row.original), std::pair("document", row.document)}) {
    const std::optional<Bytes> document = store.documents({&id, 1}).front();
    if (!document) throw Error(fmt::format("instance {} changed while it was read", row.id));
    file.write(fmt::format(",\"{}_base64\":\"", name));
    file.write_base64(document->view());
    file.write("\"");
  }
  file.write("}\n");
}

}  // namespace

void archive(store::Store& store, const std::vector<store::Instance>& rows,
             const fs::path& folder) {
  const store::Instance& first = rows.front();
  const fs::path of_process = folder / archive_folder_name(first.process);
  const fs::path of_day = of_process / fmt::format("{:%F}", fmt::gmtime(first.updated / 1000));
  try {
    fs::create_directory(of_process);
    fs::create_directory(of_day);
    // Another cluster may use the folder too, so no name is used twice.
    ArchiveFile file(of_day / fmt::format("{}-{}-{}.jsonl", first.id, rows.back().id,
                                          store::random_identity().substr(0, 8)));
    for (const store::Instance& row : rows) write_instance(store, row, file);
    file.finish(folder);
  } catch (const std::system_error& error) {
    throw Error(fmt::format("{}: {}", folder.string(), error.code().message()));
  }
}

}  // namespace covey::scheduler
