#include "scheduler/queues/document_prefetcher.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace covey::scheduler {
namespace {

/// A read begins once one of this many instances at the front of a queue lacks its document.
constexpr std::ptrdiff_t prefetch_lead = 16;
constexpr std::ptrdiff_t prefetch_size = 128;

bool needs_prefetch(const LocalInstance* instance) {
  return !instance->document && !instance->prefetched &&
         std::cmp_less_equal(instance->row.document_bytes, cached_document_bytes);
}

}  // namespace

void DocumentPrefetcher::advance() {
  if (reading_ || !settings_.store_outlives_node) return;
  std::vector<LocalInstance*> wanted;
  for (int queue = 1; queue <= queue_count; ++queue) {
    const auto& queued = table_.queues.instances(queue);
    if (settings_.queues.of(queue).stopped() ||
        std::ranges::none_of(queued | std::views::take(prefetch_lead), needs_prefetch))
      continue;
    std::ranges::copy_if(queued | std::views::take(prefetch_size), std::back_inserter(wanted),
                         needs_prefetch);
  }
  if (!wanted.empty()) read(wanted);
}

void DocumentPrefetcher::read(const std::vector<LocalInstance*>& instances) {
  struct Read {
    std::vector<store::InstanceId> instances;
    std::vector<store::DocumentId> ids;
    std::vector<std::optional<Bytes>> documents;
  };
  const auto read = std::make_shared<Read>();
  for (LocalInstance* instance : instances) {
    instance->prefetched = true;
    read->instances.push_back(instance->row.id);
    read->ids.push_back(instance->row.document);
  }
  reading_ = true;
  // In the lane of the commits, the read needs no second connection to the database.
  host_.with_store(
      Lane::commits, [read](store::Store& store) { read->documents = store.documents(read->ids); },
      [this, read](const StoreResult&) {
        reading_ = false;
        for (std::size_t i = 0; i < read->documents.size(); ++i) {
          // The instance may have left or run meanwhile. One id always names the same bytes.
          LocalInstance* instance = table_.find(read->instances[i]);
          if (instance != nullptr && !instance->document && instance->row.document == read->ids[i])
            instance->document = std::move(read->documents[i]);
        }
      });
}

}  // namespace covey::scheduler
