#include "http/server/socket_owner.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

namespace covey::http {
namespace {

// These two messages have the layouts that sock_diag(7) describes.
struct SocketQuery {
  nlmsghdr header;
  inet_diag_req_v2 body;
};
struct SocketAnswer {
  nlmsghdr header;
  inet_diag_msg body;
};

std::optional<inet_diag_msg> ask_kernel(int kernel, const SocketQuery& query) {
  if (::send(kernel, &query, sizeof query, 0) != sizeof query) return std::nullopt;
  // The kernel has answered by the time `send` returns, so `recv` need not wait. Only the fixed
  // part of the answer is read, and an answer to an earlier query is skipped.
  SocketAnswer answer{};
  for (ssize_t size = 0; (size = ::recv(kernel, &answer, sizeof answer, MSG_DONTWAIT)) > 0;) {
    if (answer.header.nlmsg_seq != query.header.nlmsg_seq) continue;
    if (size == sizeof answer && answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY)
      return answer.body;
  }
  return std::nullopt;
}

}  // namespace

SocketOwners::SocketOwners()
    : kernel_(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)) {}

SocketOwners::~SocketOwners() {
  if (kernel_ >= 0) ::close(kernel_);
}

std::optional<uid_t> SocketOwners::owner(const SocketEnd& caller, const SocketEnd& server) {
  SocketQuery query{};
  query.header.nlmsg_len = sizeof query;
  query.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  query.header.nlmsg_seq = ++queries_;
  query.header.nlmsg_flags = NLM_F_REQUEST;
  const int family = caller.address.find(':') == std::string::npos ? AF_INET : AF_INET6;
  query.body.sdiag_family = family;
  query.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = query.body.id;
  id.idiag_sport = htons(caller.port);
  id.idiag_dport = htons(server.port);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (inet_pton(family, caller.address.c_str(), id.idiag_src) != 1 ||
      inet_pton(family, server.address.c_str(), id.idiag_dst) != 1) {
    return std::nullopt;
  }
  const std::optional<inet_diag_msg> found = ask_kernel(kernel_, query);
  // Two answers must not be trusted. A closed socket has no inode, and is reported as root's. And
  // once the connection has gone, the kernel may report a listener on the caller's port instead.
  if (!found || found->idiag_inode == 0 || found->idiag_state == TCP_LISTEN) return std::nullopt;
  return found->idiag_uid;
}

}  // namespace covey::http
