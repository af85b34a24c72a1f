#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "protocols/relay/sequence_filter.h"
#include "stack/timer.h"

namespace covey::relay {

/// Runs at the site master, and passes the packets that came over the bridges to the members of its
/// site.
///
/// After passing multicasts on, the master sends a numbered mark, which each member answers. A
/// multicast is acknowledged only when every member has answered a mark that followed it. So if the
/// master dies, the sender still has whatever any member lacks.
class SiteDistributor {
 public:
  struct Handlers {
    std::function<void(MemberId to, Packet&&)> to_site;
    PacketSink to_bridges;
  };

  SiteDistributor(Environment& environment, std::string site, Handlers handlers);

  void install(std::shared_ptr<const View> view);
  void arrive(Packet&& packet);
  void on_marked(MemberId member, Sequence mark);

 private:
  void admit_multicast(Packet&& packet);
  void mark();
  void settle();

  std::string site_;
  Handlers handlers_;
  std::shared_ptr<const View> view_;
  SequenceFilter filter_;
  /// Acknowledgements that wait for the next mark to be sent.
  std::map<MemberId, Packet> unmarked_;
  /// Acknowledgements that wait for the members to answer the last mark.
  std::map<MemberId, Packet> marked_;
  std::set<MemberId> unanswered_;
  Sequence marks_ = 0;
  Timer timer_;
};

}  // namespace covey::relay
