#include "transports/udp/datagram_writer.h"

#include <netinet/udp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace covey {

DatagramWriter::DatagramWriter(Loop& loop, Descriptor& socket, unsigned scope,
                               Environment& environment)
    : socket_(socket),
      scope_(scope),
      segmenting_(set_option(socket, SOL_UDP, UDP_SEGMENT, 0)),
      vectors_(most_packets * max_offload_datagrams * 2),
      overflows_(environment.counter("queue_overflows")),
      send_failed_(environment, "send_errors"),
      offload_failed_(environment, "offload_errors"),
      flush_(loop, [this] { flush(); }) {}

void DatagramWriter::send(const Endpoint& to, Frame frame) {
  if (frame.datagram_bytes != 0 && !segmenting_) {
    return frame.split([&](Frame datagram) { send(to, std::move(datagram)); });
  }
  if (queued_bytes_ > most_queued_bytes) {
    ++overflows_;
    return;
  }
  queued_bytes_ += frame.size() + sizeof(Queued);
  queue_.push_back({to, std::move(frame)});
  if (!blocked_) flush_.request();
}

void DatagramWriter::flush() {
  blocked_ = !write();
  if (blocked_) socket_.when_writable([this] { flush(); });
}

bool DatagramWriter::write() {
  // Multicasts go first, as they are read first: a unicast may refer to one.
  const auto place = [](const Queued& entry) {
    return std::pair(!entry.to.is_multicast(), entry.to);
  };
  if (!std::ranges::is_sorted(queue_, {}, place)) std::ranges::stable_sort(queue_, {}, place);

  std::size_t done = 0;
  while (done < queue_.size()) {
    const std::size_t prepared = prepare_packets(done);
    const int sent = sendmmsg(socket_.get(), headers_.data(), prepared, 0);
    if (sent < 0 && errno == EAGAIN) break;
    if (sent < 0) done += refused(queue_[done].to, errno);
    for (int i = 0; i < sent; ++i) done += packets_[i].frames;
  }
  for (std::size_t i = 0; i < done; ++i) queued_bytes_ -= queue_[i].frame.size() + sizeof(Queued);
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(done));
  return queue_.empty();
}

std::size_t DatagramWriter::frames_in_packet(std::size_t first) const {
  const std::size_t size = queue_[first].frame.size();
  if (!segmenting_ || size == 0 || queue_[first].frame.datagram_bytes != 0) return 1;
  const std::size_t most =
      std::min({max_offload_datagrams, max_offload_bytes / size, queue_.size() - first});
  std::size_t count = 1;
  while (count < most) {
    const Queued& next = queue_[first + count];
    if (next.to != queue_[first].to || next.frame.size() > size || next.frame.datagram_bytes != 0)
      break;
    ++count;
    if (next.frame.size() < size) break;  // Only the last segment may be shorter.
  }
  return count;
}

std::size_t DatagramWriter::prepare_packets(std::size_t first) {
  std::size_t count = 0;
  iovec* vector = vectors_.data();
  for (; count < most_packets && first < queue_.size(); ++count) {
    Packet& packet = packets_[count];
    packet.to = SocketAddress(queue_[first].to, scope_);
    packet.frames = frames_in_packet(first);
    msghdr& header = headers_[count].msg_hdr;
    header = {};
    header.msg_name = packet.to.get();
    header.msg_namelen = packet.to.size;
    header.msg_iov = vector;
    header.msg_iovlen = packet.frames * 2;
    const Frame& leading = queue_[first].frame;
    if (packet.frames > 1 || leading.datagram_bytes != 0) {
      header.msg_control = packet.control;
      header.msg_controllen = sizeof packet.control;
      const auto size =
          static_cast<std::uint16_t>(packet.frames > 1 ? leading.size() : leading.datagram_bytes);
      cmsghdr* control = CMSG_FIRSTHDR(&header);
      control->cmsg_level = SOL_UDP;
      control->cmsg_type = UDP_SEGMENT;
      control->cmsg_len = CMSG_LEN(sizeof size);
      std::memcpy(CMSG_DATA(control), &size, sizeof size);
    }
    for (const std::size_t end = first + packet.frames; first < end; ++first) {
      Frame& frame = queue_[first].frame;
      *vector++ = {frame.head.data(), frame.head.size()};
      *vector++ = {const_cast<char*>(frame.body.data()), frame.body.size()};
    }
  }
  return count;
}

std::size_t DatagramWriter::refused(const Endpoint& to, int error) {
  const std::size_t frames = packets_[0].frames;
  const bool offloaded = headers_[0].msg_hdr.msg_control != nullptr;
  if (offloaded && (error == EIO || error == EINVAL || error == EMSGSIZE)) {
    segmenting_ = false;
    offload_failed_(
        "segmentation offload is now off, as the path to {} refused it ({}); if the path's MTU is "
        "below the mtu attribute, lower that",
        to.to_string(), error_text(error));
    // Separate frames are sent again one by one. A run is lost, and its sender repairs it.
    return frames > 1 ? 0 : 1;
  }
  send_failed_("cannot send from bind_addr {} to {}: {}", local_endpoint(socket_).host(),
               to.to_string(), error_text(error));
  return frames;
}

}  // namespace covey
