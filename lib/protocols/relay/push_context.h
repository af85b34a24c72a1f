#pragma once

#include <functional>
#include <memory>
#include <string>

#include "protocols/relay/incoming.h"
#include "protocols/relay/offline_sites.h"
#include "protocols/relay/outgoing.h"
#include "protocols/relay/site_table.h"
#include "stack/stack_environment.h"

namespace covey::relay {

using PushHeader = wire::PushHeader;

/// How often the ends of a push repeat their questions.
inline constexpr Duration push_tick = std::chrono::milliseconds(250);

/// A member of any site.
struct Peer {
  MemberId id{};
  std::string site;

  bool operator==(const Peer&) const = default;
};

PushHeader push_header_of(PushHeader::Kind kind, std::uint64_t push);

/// What both ends of a push use of RELAY2, and what they know of this member.
struct PushContext {
  StackEnvironment& environment;
  const std::string& site;
  const std::size_t max_bytes;
  const SiteTable& sites;
  const OfflineSites& offline;
  OutgoingStreams& outgoing;
  IncomingStreams& incoming;
  const std::function<void(MemberId to, Packet&&)> send_in_site;
  const std::function<void(const std::string& site)> report_loss;

  std::shared_ptr<const View> view = nullptr;
  bool state_current = false;  ///< This member's state is its site's.
  bool serving = false;        ///< The application is giving its state to a member of this site.
  /// Counts from high up, so that the application tells these transfers from STATE_TRANSFER's.
  std::uint64_t transfers = std::uint64_t{1} << 63;

  bool is_up(const std::string& other) const { return sites.master_of(other) != everyone; }
  /// Why this site can take no part in a push, or nothing.
  std::string objection() const;

  /// In order, and repaired if it is lost.
  void send(const Peer& to, const PushHeader& header, Bytes body = {});
  /// For what is repeated anyway: between sites it may be lost or overtaken.
  void hint(const Peer& to, const PushHeader& header);
  /// A hint, with a probe that shows whether the addressee is still there.
  void ask(const Peer& to, const PushHeader& header);
  void send_end(const Peer& to, std::uint64_t push, const std::string& failure);
  void multicast_marker(std::uint64_t push);
};

}  // namespace covey::relay
