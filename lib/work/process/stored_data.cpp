#include "process/stored_data.h"

#include <algorithm>

#include "process/instance_data.h"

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

}  // namespace covey::process
