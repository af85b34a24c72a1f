#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/buffer.h"
#include "transports/tcp/frame_queue.h"
#include "transports/tcp/tls.h"

namespace covey {

class Stream;

/// Either call may destroy the stream.
class StreamOwner {
 public:
  virtual ~StreamOwner() = default;
  virtual void received(Stream& stream, Bytes frame) = 0;
  /// The last call. `fault` is empty unless the peer broke the protocol or TLS refused it.
  virtual void closed(Stream& stream, const std::string& fault) = 0;
};

struct StreamOptions {
  Duration connect_timeout = std::chrono::seconds(1);
  Duration handshake_timeout = std::chrono::seconds(5);
  Duration ack_timeout = std::chrono::seconds(2);
  std::size_t queue_bytes = 16'000'000;
  int send_buffer = 0;
  int receive_buffer = 0;
  std::shared_ptr<TlsCredentials> tls;

  /// From a TCP or TUNNEL layer. Loads its certificates, so it may throw.
  static StreamOptions from(Host& host, const Attributes& attributes, Environment& environment);
};

/// A TCP connection that carries frames, with or without TLS.
class Stream {
 public:
  enum class Side { dialed, accepted };

  /// Until `hand_to`, it takes only frames small enough for a greeting.
  Stream(Loop& loop, Descriptor socket, Side side, const StreamOptions& options,
         StreamOwner& owner);
  /// Writes what the socket still takes without waiting.
  ~Stream();

  /// The peer has identified itself.
  void hand_to(StreamOwner& owner);
  /// Returns false, and drops the frame, if the queue is full.
  bool send(Frame frame);
  /// Ends the sending side once all is written. The peer then closes the connection.
  void finish();
  std::size_t queued_bytes() const { return queue_.bytes(); }
  /// Rises whenever bytes arrive, even if they complete no frame.
  std::uint64_t received_bytes() const { return received_bytes_; }

 private:
  enum class Progress { more, drained, ended };

  void read();
  Progress read_once();
  /// Returns false if the stream has ended, and so may be gone.
  bool take(std::string_view bytes);
  bool begin_frame();
  bool deliver_if_whole();
  void end(const std::string& fault);

  void flush();
  /// Each returns false if the socket is full.
  bool write_plain();
  bool write_sealed();
  std::optional<std::size_t> write_some(std::span<iovec> vectors);

  Descriptor socket_;
  std::unique_ptr<TlsSession> tls_;
  StreamOwner* owner_;

  std::size_t most_frame_bytes_ = 1024;
  std::string length_;  ///< Of the frame being read; complete once `frame_` is in use.
  Buffer frame_;
  std::size_t filled_ = 0;
  std::uint64_t received_bytes_ = 0;
  Alarm resume_;

  FrameQueue queue_;
  std::size_t most_queued_bytes_;
  std::size_t sealed_written_ = 0;
  bool blocked_ = false;
  bool finishing_ = false;
  TurnEnd flush_;
  Lifetime lifetime_;
};

}  // namespace covey
