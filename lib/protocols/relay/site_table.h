#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "protocols/relay/packet.h"
#include "stack/timer.h"

namespace covey::relay {

/// The other sites that one member holds to be up. A site that drops out of the master's routes is
/// given time to come back, as it does when a successor takes over at either end.
class SiteTable {
 public:
  using Changed =
      std::function<void(const std::vector<std::string>& up, const std::vector<std::string>& down)>;

  SiteTable(Environment& environment, Duration patience, Changed changed);

  /// Takes the master's ROUTES.
  void update(const Label& routes);
  /// The site has this view and master, who may not have sent its routes yet.
  void install(const View& view, MemberId master);

  /// The site is down at once.
  void drop(const std::string& site);

  /// Whether any master has sent routes.
  bool informed() const { return source_ != everyone; }
  std::vector<std::string> sites() const;
  /// `everyone` for a site that is down.
  MemberId master_of(const std::string& site) const;

 private:
  struct Site {
    MemberId master{};
    TimePoint down_at = TimePoint::max();
  };

  void expect(MemberId master);
  void doubt(Site& site, Duration patience);
  void expire();

  Environment& environment_;
  Duration patience_;
  Changed changed_;
  MemberId source_{};
  std::uint64_t view_number_ = 0;
  std::map<std::string, Site> sites_;
  Timer timer_{environment_, [this] { expire(); }};
};

}  // namespace covey::relay
