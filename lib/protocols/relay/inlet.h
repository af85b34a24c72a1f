#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "protocols/relay/progress.h"
#include "stack/timer.h"

namespace covey::relay {

/// Where a site master brings what came over the bridges to the members of its site.
///
/// A multicast is acknowledged only when every member has answered a mark that followed it. So if
/// the master dies, the sender still has whatever any member lacks.
class Inlet {
 public:
  struct Handlers {
    std::function<void(MemberId to, Parcel&&)> to_site;
    ParcelSink to_bridges;
  };

  Inlet(Environment& environment, std::string site, Handlers handlers);

  void install(std::shared_ptr<const View> view);
  void arrive(Parcel&& parcel);
  void on_marked(MemberId member, Sequence mark);

 private:
  void admit_multicast(Parcel&& parcel);
  void mark();
  void settle();

  std::string site_;
  Handlers handlers_;
  std::shared_ptr<const View> view_;
  Gate gate_;
  std::map<MemberId, Parcel> unmarked_;  ///< Acknowledgements that await the next mark,
  std::map<MemberId, Parcel> marked_;    ///< and those that await the answers to the last.
  std::set<MemberId> unanswered_;
  Sequence marks_ = 0;
  Timer timer_;
};

}  // namespace covey::relay
