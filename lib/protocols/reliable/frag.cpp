#include "protocols/reliable/frag.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/limits.h"
#include "covey/error.h"
#include "group/fragment.pb.h"
#include "protocols/control.h"
#include "stack/headers.h"
#include "stack/indexed_view.h"
#include "stack/registry.h"
#include "stack/runs.h"

namespace covey {
namespace {

constexpr std::size_t max_fragment_header_bytes = 19;
constexpr std::uint16_t frag_tag = tag_of("FRAG");
constexpr std::size_t view_field_bytes = 10;
constexpr std::size_t min_fragment_bytes = 64;
/// The largest message, and room for what the layers above wrap it in.
constexpr std::size_t max_whole_bytes = limits::message_bytes + (std::size_t{1} << 20);

/// FRAG also stamps each unreliable multicast with its sender's view number. Nothing else numbers
/// those multicasts, so a recording of one could otherwise be replayed to a member that joined
/// later.
class Frag final : public ControlProtocol {
 public:
  Frag(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment), frag_size_(attributes.size("frag_size")) {}

  void start() override;
  void handle_down(Batch&& batch) override;
  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;

 private:
  /// Identifies a stream by origin, destination and reliability. Within one stream, fragments
  /// arrive in order.
  using Stream = std::tuple<MemberId, MemberId, bool>;
  struct Partial {
    std::uint32_t id = 0;
    std::size_t total = 0;
    std::string bytes;
  };

  std::uint64_t together_since(MemberId member) const;
  void reassemble(const wire::Fragment& fragment, Batch&& batch);
  void deliver(const wire::Fragment& fragment, const Bytes& whole, Batch&& batch);

  std::size_t frag_size_;
  std::size_t max_payload_ = 0;
  std::uint32_t last_id_ = 0;
  /// The reliable layers cut their batches themselves, so that they can send several fragments as
  /// one run.
  bool cut_below_ = false;
  std::shared_ptr<const IndexedView> view_;
  std::uint64_t first_view_ = 0;
  /// The number of the view that brought each member, for those that came after the first view.
  std::map<MemberId, std::uint64_t> later_members_;
  std::map<Stream, Partial> partials_;
  std::uint64_t& stale_ = env().counter("stale_unreliable_frames");
};

void Frag::start() {
  max_payload_ = env().max_payload();
  cut_below_ = sends_runs(stack());
  if (max_payload_ <
      min_fragment_bytes + max_fragment_header_bytes + view_field_bytes + header_cost) {
    throw ConfigError("the layers' headers leave no room for data; raise the transport's mtu");
  }
}

void Frag::handle_down(Batch&& batch) {
  const bool dated = batch.unreliable && batch.destination == everyone;
  if (!dated && batch.body.size() <= frag_size_ &&
      batch.headers.size() + batch.body.size() <= max_payload_) {
    return env().pass_down(std::move(batch));
  }
  wire::Fragment fragment;
  fragment.set_headers(batch.headers.size());
  Bytes whole = std::exchange(batch.body, {});
  if (!batch.headers.empty()) whole = Bytes(std::exchange(batch.headers, {}).append(whole.view()));
  fragment.set_id(++last_id_);
  fragment.set_total(whole.size());
  if (dated && view_) fragment.set_view(view_->id().number);

  const std::size_t cost = max_fragment_header_bytes + (dated ? view_field_bytes : 0) + header_cost;
  const std::size_t step =
      cut_below_ && !batch.unreliable ? whole.size() : std::min(frag_size_, max_payload_ - cost);
  for (std::size_t offset = 0; offset == 0 || offset < whole.size(); offset += step) {
    Batch piece = batch;
    piece.body = whole.slice(offset, step);
    fragment.set_offset(offset);
    push_header(piece, fragment.SerializeAsString());
    env().pass_down(std::move(piece));
  }
}

void Frag::handle_up(Batch&& batch) {
  // The reliable layers check this too, but unreliable batches pass them by.
  if (!view_ || !view_->contains(batch.origin)) return;
  const auto header = pop_header(batch);
  if (!header) return env().pass_up(std::move(batch));
  wire::Fragment fragment;
  if (!parse(*header, fragment)) return;
  if (fragment.view() != 0 && fragment.view() < together_since(batch.origin)) {
    ++stale_;
    return;
  }
  if (fragment.total() > max_whole_bytes || fragment.headers() > fragment.total()) {
    return count_malformed();
  }
  reassemble(fragment, std::move(batch));
}

std::uint64_t Frag::together_since(MemberId member) const {
  const auto found = later_members_.find(member);
  return found != later_members_.end() ? found->second : first_view_;
}

void Frag::reassemble(const wire::Fragment& fragment, Batch&& batch) {
  Partial& partial = partials_[{batch.origin, batch.destination, batch.unreliable}];
  if (fragment.offset() == 0) partial = {fragment.id(), fragment.total()};
  const std::size_t size = partial.bytes.size() + batch.body.size();
  if (fragment.id() != partial.id || fragment.total() != partial.total ||
      fragment.offset() != partial.bytes.size() || size > partial.total) {
    // The batch's first fragment was lost, or was sent before this member joined.
    partial = {};
    return;
  }
  if (batch.body.size() == partial.total) {
    partial = {};
    const Bytes whole = std::move(batch.body);
    return deliver(fragment, whole, std::move(batch));
  }
  // Memory is allocated as fragments arrive, and never on the strength of the size that the header
  // claims.
  if (size > partial.bytes.capacity()) {
    partial.bytes.reserve(std::min(partial.total, std::max(8 * size, limits::batch_bytes)));
  }
  partial.bytes.append(batch.body.view());
  if (size == partial.total)
    deliver(fragment, Bytes(std::exchange(partial, {}).bytes), std::move(batch));
}

void Frag::deliver(const wire::Fragment& fragment, const Bytes& whole, Batch&& batch) {
  batch.headers = whole.view().substr(0, fragment.headers());
  batch.body = whole.slice(fragment.headers());
  env().pass_up(std::move(batch));
}

void Frag::notify_up(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    view_ = IndexedView::of(*change);
    const View& view = view_->view();
    if (first_view_ == 0) {
      first_view_ = view.id.number;
    } else {
      for (const MemberId member : view.joined) later_members_[member] = view.id.number;
    }
    for (const auto& [member, reason] : view.departed) later_members_.erase(member.id);
    std::erase_if(partials_, [&](const auto& p) { return !view_->contains(std::get<0>(p.first)); });
  }
  env().pass_up(std::move(event));
}

}  // namespace

bool is_fragment(const Batch& batch) {
  return top_tag(batch) == frag_tag;
}

std::size_t max_fragment_bytes(const ResolvedStack& stack, std::size_t room) {
  const std::size_t cost = max_fragment_header_bytes + Protocol::header_cost;
  return std::min(stack.find(Rank::frag)->attributes.size("frag_size"),
                  room - std::min(room, cost));
}

Batch part_of_fragment(Batch fragment, std::size_t offset, std::size_t length) {
  fragment.body = fragment.body.slice(offset, length);
  if (offset == 0) return fragment;
  wire::Fragment header;
  header.ParseFromString(pop_tagged_header(fragment, frag_tag).value_or(""));
  header.set_offset(header.offset() + offset);
  push_tagged_header(fragment, frag_tag, header.SerializeAsString());
  return fragment;
}

LayerType frag_layer() {
  return {.name = "FRAG",
          .summary = "Cuts batches to fit the transport's frames",
          .rank = Rank::frag,
          .attributes = {{.name = "frag_size",
                          .type = AttributeType::size,
                          .default_value = "60000",
                          .help = "The largest fragment; less where the transport needs it",
                          .min = min_fragment_bytes}},
          .create = create_layer<Frag>};
}

}  // namespace covey
