#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "process/origins.h"
#include "process/xml/merge.h"
#include "process/xml/target.h"
#include "store/links.h"

namespace covey::process {

/// The attachment that has the process data.
inline constexpr const char* data_attachment = "data";
inline constexpr std::size_t max_documents = 10'000;
inline constexpr std::size_t max_status_report_bytes = std::size_t{1} << 20;

struct Document {
  std::string name;
  std::string type;  ///< Such as `text/xml`, or empty.
  Bytes content;
};
using Documents = std::map<std::string, Document>;

/// Whether the two share their bytes, as a document does with a copy that nobody has changed.
inline bool same_bytes(const Bytes& one, const Bytes& other) {
  return one.size() == other.size() && (one.empty() || one.data() == other.data());
}

/// The ids of the documents that the text refers to.
std::vector<std::string> documents_named_in(std::string_view text);
/// The id of the document that an instance was started with.
std::string first_document_id(store::InstanceId instance);

class InstanceData;

/// The process data of an instance, or of one of its parallel branches. Methods throw `Fault`.
class BranchData final : public xml::Context {
 public:
  BranchData(InstanceData& owner, std::string path, xml::Tree tree)
      : instance(owner), path_(std::move(path)), tree_(std::move(tree)) {}

  xml::Element process_data() override { return tree_.root(); }
  Bytes document(const std::string& id) override;
  std::string add_document(Bytes content) override { return add({"", "", std::move(content)}); }
  std::string property(const std::string& file, const std::string& key) override;
  void set_property(const std::string& key, const std::string& value) override;
  std::string status_report() override { return status_report_; }
  std::string unique_id() override;
  std::int64_t now() override;
  void joined(const std::vector<xml::Piece>& parts, const std::string& whole) override;
  void loaded(xml::Element tree) override;
  /// Notes a text that the process's author wrote.
  void note_written(const std::string& text);

  const std::string& path() const { return path_; }
  /// The names of the elements that it has appended, if its changes are to be merged.
  const xml::Names& appended() const { return appended_; }
  /// Returns the elements that it has changed too.
  xml::Names merge(xml::Element base, xml::Element changed, const xml::Names& appended);
  xml::Tree copy() const { return tree_.copy(); }
  /// Returns its id.
  std::string add(Document document);
  void assign(const xml::Target& to, xml::Value value, bool append);
  /// Undoes all that `change` has done to the process data if it throws.
  void change_whole(const std::function<void()>& change);
  /// Call this after writing to the process data in another way than by `assign`.
  void check_limits();
  void set_status_report(std::string_view text);

  InstanceData& instance;

 private:
  friend class InstanceData;

  bool is_merged() const;

  const std::string path_;  ///< Empty for the instance's own, and such as `2.1.` for a branch.
  xml::Tree tree_;
  std::size_t most_bytes_ = 0;  ///< The tree is no larger than this.
  std::int64_t ids_made_ = 0;
  xml::Names appended_;
  std::string status_report_;
};

/// All that a BPML instance has beside its position. The methods for documents and notes are
/// thread-safe, for the operations of parallel branches.
class InstanceData {
 public:
  struct Sources {
    std::function<store::WallTime()> now;
    std::function<std::string(const std::string& file, const std::string& key)> property;
    bool tracks_origins = false;  ///< That costs time, and few processes need it.
  };
  struct Saved {
    std::optional<Bytes> document;  ///< These are set only if they have changed.
    std::optional<std::vector<store::NewAttachment>> attachments;
  };
  struct Child {
    std::string process;
    std::string reply_key;
    /// The path of the one branch that may join it. Which gets it must not depend on their timing.
    std::string branch;
  };

  /// `attachments` are the row's, in their order. Throws `Error` if they are damaged.
  InstanceData(const store::Instance& row, Bytes document, std::span<const Bytes> attachments,
               Sources sources);
  /// Drops the documents that nothing refers to. Throws `Error` if the rest is too large.
  Saved save();

  const store::Instance& row() const { return row_; }
  const store::Links& links() const { return links_; }
  /// What it was started with, if it is another's child.
  std::optional<Bytes> start() const;
  BranchData& branch(const std::string& path);
  /// Gives each branch a copy of the data.
  void fork(const std::string& path, std::size_t count);
  /// Takes the branches' changes back, in their order. Returns the elements on which they differ.
  xml::Names merge(const std::string& path, std::size_t count);
  static std::string branch_path(const std::string& path, std::size_t index);

  bool has_document(const std::string& id) const;
  Document document(const std::string& id) const;
  /// Adds documents under the ids that they have, or replaces their names and types.
  void put(Documents documents);
  /// Whether so much has been added that it is time to `save`.
  bool has_grown() const;

  bool has_signal(const std::string& key) const;
  std::optional<Bytes> take_signal(const std::string& key);
  void put_signal_back(const std::string& key, Bytes signal);

  /// Notes are texts that services and `sci-set-property` keep for the instance. Empty for none.
  std::string note(const std::string& key) const;
  void set_note(const std::string& key, const std::string& value);
  std::map<std::string, std::string> notes() const;

  Origins origins;
  std::vector<Child> unjoined;  ///< The spawned children that no `join` has waited for yet.

 private:
  friend class BranchData;

  void begin();
  void load(const Bytes& data);
  BranchData& add_branch(const std::string& path, xml::Tree tree);

  const store::Instance& row_;
  const store::Links links_;
  const Bytes row_document_;
  const Sources sources_;
  std::map<std::string, Bytes> attached_;  ///< As stored, less the signals that have been taken.
  std::map<std::string, BranchData> branches_;
  mutable std::mutex mutex_;
  Documents documents_;
  std::map<std::string, std::string> notes_;
  std::size_t document_bytes_ = 0;
  std::size_t loaded_bytes_ = 0;
  std::size_t loaded_count_ = 0;
};

}  // namespace covey::process
