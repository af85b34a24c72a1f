#include "process/stored_data.h"

#include <fmt/core.h>

#include <algorithm>

#include "process/instance_data.h"
#include "process/position.h"
#include "work/process.pb.h"

namespace covey::process {

std::optional<std::string> stored_process_data(store::Store& store, store::InstanceId id) {
  // A step may replace the attachments between the two reads.
  for (std::int64_t tried = 0;;) {
    const std::optional<store::Instance> row = store.find(id);
    if (!row) return std::nullopt;
    if (std::exchange(tried, row->epoch) == row->epoch) throw Error("its process data is missing");
    // Only references to documents are shown, so those are not read.
    std::vector<store::DocumentId> ids;
    for (const store::Attachment& each : store::links_of(*row).attachments)
      ids.push_back(documents_named_in(each.name).empty() ? each.id : 0);
    std::vector<Bytes> attachments;
    for (const std::optional<Bytes>& each : store.documents(ids)) {
      if (each) attachments.push_back(*each);
    }
    if (attachments.size() < ids.size()) continue;
    InstanceData data(*row, row->document_bytes > 0 ? Bytes("-") : Bytes(), attachments, {});
    return data.branch("").process_data().written(true) + "\n";
  }
}

void check_correctable(store::Store& store, const store::Instance& row) {
  if (!decode_position(row.position).branches.empty()) {
    throw ConfigError(fmt::format(
        "instance {} is in parallel branches, each with a primary document of its own", row.id));
  }
  for (const store::Attachment& each : store::links_of(row).attachments) {
    if (each.name != data_attachment) continue;
    const Bytes bytes = store.documents({&each.id, 1}).front().value_or(Bytes());
    stored::InstanceData data;
    if (!data.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
        data.primary().empty())
      throw ConfigError(fmt::format("instance {} has no primary document to correct", row.id));
  }
}

}  // namespace covey::process
