#include "transports/udp/datagram_reader.h"

#include <netinet/udp.h>

#include <cstring>

namespace covey {
namespace {

std::size_t segment_size(msghdr& header, std::size_t total) {
  const cmsghdr* control = CMSG_FIRSTHDR(&header);
  if (control == nullptr || control->cmsg_level != SOL_UDP || control->cmsg_type != UDP_GRO) {
    return total;
  }
  int size = 0;
  std::memcpy(&size, CMSG_DATA(control), sizeof size);
  return size > 0 ? size : total;
}

}  // namespace

bool DatagramReader::read(const Descriptor& socket, std::vector<Datagram>& out) {
  for (std::size_t i = 0; i < slot_count; ++i) {
    Slot& slot = slots_[i];
    if (slot.buffer.size() == 0) slot.buffer = Buffer(Buffer::block_bytes);
    slot.vector = {slot.buffer.data(), slot.buffer.size()};
    msghdr& header = headers_[i].msg_hdr;
    header.msg_name = slot.source.get();
    header.msg_namelen = slot.source.size;
    header.msg_iov = &slot.vector;
    header.msg_iovlen = 1;
    header.msg_control = slot.control;
    header.msg_controllen = sizeof slot.control;
  }
  const int count = recvmmsg(socket.get(), headers_.data(), slot_count, 0, nullptr);
  for (int i = 0; i < count; ++i) {
    Slot& slot = slots_[i];
    const std::size_t total = headers_[i].msg_len;
    if ((headers_[i].msg_hdr.msg_flags & MSG_TRUNC) != 0) continue;
    // A frame may be held for a long time, so only one that fills much of a block may keep that
    // block alive.
    const Bytes bytes = total >= Buffer::block_bytes / 4
                            ? slot.buffer.freeze(total)
                            : Buffer::copy({slot.buffer.data(), total});
    const Endpoint source = to_endpoint(slot.source.get());
    const std::size_t step = segment_size(headers_[i].msg_hdr, total);
    for (std::size_t at = 0; at < total; at += step) out.push_back({bytes.slice(at, step), source});
  }
  return count == slot_count;
}

}  // namespace covey
