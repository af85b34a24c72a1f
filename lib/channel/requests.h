#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "covey/channel.h"

namespace covey {

/// The requests that await replies. It has no clock and no thread of its own. Thread-safe.
class Requests {
 public:
  static constexpr std::size_t limit = 1'000'000;

  /// Called once, with no lock held, by whichever call ends the request.
  using Done = std::function<void(Replies&&)>;

  struct Request {
    Address to = everyone;
    Await await = Await::all;
    MemberId except{};  ///< Not asked by a group request.
    TimePoint deadline;
    Done done;
  };

  /// The requests are numbered from after `last_number`.
  explicit Requests(std::uint64_t last_number = 0) : last_number_(last_number) {}

  /// Whether the request, if it were opened now, could not succeed without that member's answer.
  bool needs_answer_from(MemberId member, const Request& request) const;
  /// Sets `number` if it gives `ok`.
  Status open(Request request, std::uint64_t& number);
  /// Forgets a request without calling its `done`. False if it has ended already.
  bool cancel(std::uint64_t number);
  void time_out(std::uint64_t number);

  /// A reply that nobody awaits is ignored.
  void answer(std::uint64_t number, MemberId from, std::string_view data);
  /// Stops waiting for a member that stays, and will not answer. It is reported as silent.
  void decline(std::uint64_t number, MemberId from);
  void decline_all(MemberId from);
  /// Says who can be asked from now on. Ends no request.
  void admit(std::shared_ptr<const View> view);
  /// Says what a request for a majority needs from now on: at least `quorum` members, in a view
  /// that is `quorate`.
  void set_quorum(std::size_t quorum, bool quorate);
  /// Stops waiting for those whom the last view lacks.
  void release_departed();
  void set_sites(const std::vector<std::string>& sites);
  /// The members of other sites from whom a reply is awaited.
  std::set<std::pair<MemberId, std::string>> remote_addressees() const;
  void release_remote(MemberId member, const std::string& site);
  void expire(TimePoint now);
  /// Ends every request as `closed`, and refuses more.
  void close();

  /// None if no request is open.
  std::optional<TimePoint> next_deadline() const;

 private:
  struct Open {
    /// Returns how the request ends, or nothing while it must go on waiting.
    std::optional<Status> verdict() const;

    Request request;
    /// How many replies are needed. Zero means one from every member that stays in the view.
    std::size_t needed = 0;
    /// While the request is open, `silent` lists the members whose reply is still awaited.
    Replies result;
    std::vector<MemberId> declined;
  };
  using Table = std::map<std::uint64_t, Open>;

  /// Collects the requests that end while the lock is held. Its destructor reports them after the
  /// lock has been released.
  struct Ended {
    ~Ended();
    std::vector<Open> requests;
  };

  /// Says whom a group request waits for, and for how many of them.
  void address_group(Open& entry) const;
  /// Returns the next entry.
  Table::iterator decline(Table::iterator entry, MemberId from, Ended& ended);
  Table::iterator end(Table::iterator entry, Status status, Ended& ended);

  mutable std::mutex mutex_;
  Table table_;
  std::set<std::pair<TimePoint, std::uint64_t>> deadlines_;
  std::shared_ptr<const View> view_;
  std::uint64_t last_number_;
  std::size_t quorum_ = 0;
  bool quorate_ = true;
  bool closed_ = false;
};

}  // namespace covey
