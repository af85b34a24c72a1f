#include "protocols/compress/compress.h"

#include <zstd.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <variant>

#include "base/buffer.h"
#include "base/limits.h"
#include "covey/error.h"
#include "stack/rate_limit.h"
#include "stack/registry.h"
#include "stack/timer.h"

namespace covey {
namespace {

/// This is all that the header holds. It says that the body is one zstd frame.
constexpr std::string_view zstd_format = "\x01";
/// The largest message, and room for what the layers above wrap it in.
constexpr std::size_t max_unpacked_bytes = limits::message_bytes + (std::size_t{1} << 20);
/// Send windows count compressed bytes, so a full window may decompress to gigabytes. Once this
/// much has been decompressed for an application that has fallen behind, further batches wait here,
/// still compressed.
constexpr std::size_t unpacked_allowance = std::size_t{8} << 20;
/// Larger batches get the fastest level, or they would hold up the heartbeats.
constexpr std::size_t max_slowly_packed_bytes = std::size_t{1} << 20;

class Compress final : public Protocol {
 public:
  Compress(Environment& environment, const Attributes& attributes)
      : Protocol(environment),
        min_size_(attributes.size("min_size")),
        level_(static_cast<int>(attributes.integer("compression_level"))) {
    if (!packer_ || !unpacker_) throw Error("COMPRESS: zstd is out of memory");
  }

  std::size_t overhead() const override { return zstd_format.size() + header_cost; }
  void handle_down(Batch&& batch) override;
  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  void unpack_and_pass(Batch&& batch);
  bool unpack(Bytes& body) const;
  void release();

  std::size_t min_size_;
  int level_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> packer_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> unpacker_{ZSTD_createDCtx(), ZSTD_freeDCtx};

  bool paused_ = false;
  /// The bytes decompressed since the application was last seen to keep up.
  std::size_t unpacked_ = 0;
  std::deque<std::variant<Batch, Event>> waiting_;
  bool unicasts_wait_ = false;
  Timer release_timer_{env(), [this] { release(); }};

  std::uint64_t& bytes_in_ = env().counter("bytes_before");
  std::uint64_t& bytes_out_ = env().counter("bytes_after");
  CappedWarning malformed_{env(), "malformed_frames"};
};

void Compress::handle_down(Batch&& batch) {
  const std::size_t size = batch.body.size();
  if (size >= min_size_ && level_ != 0 && batch.destination != env().self().id) {
    // zstd gives up if the result would not fit, and so would not be worth unpacking.
    Buffer packed(size - size / 16);
    const int level = size <= max_slowly_packed_bytes ? level_ : std::min(level_, 1);
    const std::size_t packed_size = ZSTD_compressCCtx(packer_.get(), packed.data(), packed.size(),
                                                      batch.body.data(), size, level);
    if (ZSTD_isError(packed_size) == 0) {
      // The result is copied, because the send window would otherwise keep the whole buffer alive
      // for a few bytes.
      batch.body = Buffer::copy({packed.data(), packed_size});
      push_header(batch, zstd_format);
    }
  }
  bytes_in_ += size;
  bytes_out_ += batch.body.size();
  env().pass_down(std::move(batch));
}

void Compress::handle_up(Batch&& batch) {
  // Unicasts have an allowance of their own, because the callback that holds the multicasts up may
  // be waiting for a reply.
  const bool unicast = batch.destination != everyone;
  const bool passes = unicast ? !unicasts_wait_ && unpacked_ < 2 * unpacked_allowance
                              : waiting_.empty() && unpacked_ < unpacked_allowance;
  if (passes) return unpack_and_pass(std::move(batch));
  unicasts_wait_ = unicasts_wait_ || (unicast && !batch.unreliable);
  // No window limits unreliable batches.
  if (!batch.unreliable || !paused_) waiting_.emplace_back(std::move(batch));
  if (paused_ || release_timer_.running()) return;
  env().pass_down(Pause{true});
  release_timer_.start({});
}

void Compress::unpack_and_pass(Batch&& batch) {
  if (const auto header = pop_header(batch)) {
    if (*header != zstd_format || !unpack(batch.body)) {
      return malformed_("dropped a batch that is damaged, or would unpack to over {} bytes",
                        max_unpacked_bytes);
    }
    unpacked_ += batch.body.size();
  }
  env().pass_up(std::move(batch));
}

bool Compress::unpack(Bytes& body) const {
  // An unknown or unreadable size is given as a huge one.
  const auto size = ZSTD_getFrameContentSize(body.data(), body.size());
  if (size > max_unpacked_bytes) return false;
  Buffer plain(size);
  if (ZSTD_decompressDCtx(unpacker_.get(), plain.data(), size, body.data(), body.size()) != size) {
    return false;
  }
  body = plain.freeze(size);
  return true;
}

/// Decompresses only a limited amount at a time, so that the application can say in between that it
/// has fallen behind again.
void Compress::release() {
  if (paused_) return;
  unpacked_ = 0;
  while (!waiting_.empty() && unpacked_ < unpacked_allowance) {
    auto next = std::move(waiting_.front());
    waiting_.pop_front();
    if (auto* batch = std::get_if<Batch>(&next)) {
      unpack_and_pass(std::move(*batch));
    } else {
      env().pass_up(std::get<Event>(std::move(next)));
    }
  }
  if (!waiting_.empty()) return release_timer_.start({});
  unicasts_wait_ = false;
  env().pass_down(Pause{false});
}

void Compress::notify_up(Event&& event) {
  // Of all events, only a view must keep its place among the messages.
  if (waiting_.empty() || !std::holds_alternative<ViewChange>(event)) {
    return env().pass_up(std::move(event));
  }
  unicasts_wait_ = true;
  waiting_.emplace_back(std::move(event));
}

void Compress::notify_down(Event&& event) {
  if (const auto* pause = std::get_if<Pause>(&event)) {
    paused_ = pause->paused;
    if (!paused_ && !waiting_.empty()) return release_timer_.start({});
  }
  env().pass_down(std::move(event));
}

}  // namespace

LayerType compress_layer() {
  return {.name = "COMPRESS",
          .summary = "Packs each batch with zstd, where that makes it smaller",
          .rank = Rank::compress,
          .attributes = {{"min_size", AttributeType::size, "500",
                          "Smaller batches are sent as they are"},
                         {"compression_level", AttributeType::integer, "1",
                          "zstd's level: higher is smaller and slower; 0 packs nothing, and fits a "
                          "group without COMPRESS",
                          -1, 9}},
          .create = create_layer<Compress>,
          .wire_use = [](const Attributes& attributes) {
            const bool packs = attributes.integer("compression_level") != 0;
            return WireUse{packs ? WireUse::Stage::writes : WireUse::Stage::reads};
          }};
}

}  // namespace covey
