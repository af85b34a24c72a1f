#include "channel/requests.h"

#include <algorithm>
#include <iterator>

namespace covey {

std::optional<Status> Requests::Open::verdict() const {
  if (needed == 0) return result.silent.empty() ? std::optional(Status::ok) : std::nullopt;
  if (result.replies.size() >= needed) return Status::ok;
  if (result.replies.size() + result.silent.size() < needed) return Status::not_member;
  return {};
}

Requests::Ended::~Ended() {
  for (Open& ended : requests) ended.request.done(std::move(ended.result));
}

void Requests::address_group(Open& entry) const {
  std::vector<MemberId>& awaited = entry.result.silent;
  // A sender that does not ask itself still counts towards the quorum.
  std::size_t unasked = 0;
  for (const Member& member : view_->members) {
    if (member.observer()) continue;
    member.id == entry.request.except ? void(++unasked) : awaited.push_back(member.id);
  }
  if (entry.request.await == Await::all) entry.needed = 0;
  if (entry.request.await == Await::majority) {
    entry.needed = std::max(awaited.size() / 2 + 1, quorum_ - std::min(quorum_, unasked));
  }
}

bool Requests::needs_answer_from(MemberId member, const Request& request) const {
  if (!request.to.whole_group) return request.to.member == member;
  Open entry{request, 1};
  const std::lock_guard lock(mutex_);
  if (view_) address_group(entry);
  const std::vector<MemberId>& awaited = entry.result.silent;
  return std::ranges::count(awaited, member) > 0 &&
         (entry.needed == 0 || entry.needed == awaited.size());
}

Status Requests::open(Request request, std::uint64_t& number) {
  Open entry{std::move(request), 1};
  const Address& to = entry.request.to;
  std::vector<MemberId>& awaited = entry.result.silent;
  const std::lock_guard lock(mutex_);
  if (closed_) return Status::closed;
  if (table_.size() >= limit) return Status::full;
  if (!view_) return Status::not_member;
  if (to.whole_group) {
    address_group(entry);
    if (entry.request.await == Await::majority && (!quorate_ || entry.needed > awaited.size())) {
      return Status::not_member;
    }
  } else if (!to.site.empty() || view_->contains(to.member)) {
    awaited.push_back(to.member);
  }
  if (awaited.empty()) return Status::not_member;
  number = ++last_number_;
  deadlines_.emplace(entry.request.deadline, number);
  table_.emplace_hint(table_.end(), number, std::move(entry));
  return Status::ok;
}

Requests::Table::iterator Requests::end(Table::iterator entry, Status status, Ended& ended) {
  deadlines_.erase({entry->second.request.deadline, entry->first});
  entry->second.result.status = status;
  std::ranges::copy(entry->second.declined, std::back_inserter(entry->second.result.silent));
  ended.requests.push_back(std::move(entry->second));
  return table_.erase(entry);
}

bool Requests::cancel(std::uint64_t number) {
  Table::node_type cancelled;
  const std::lock_guard lock(mutex_);
  cancelled = table_.extract(number);
  if (cancelled) deadlines_.erase({cancelled.mapped().request.deadline, number});
  return !cancelled.empty();
}

void Requests::time_out(std::uint64_t number) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  const auto entry = table_.find(number);
  if (entry != table_.end()) end(entry, Status::timed_out, ended);
}

void Requests::answer(std::uint64_t number, MemberId from, std::string_view data) {
  Reply reply{Status::ok, from, std::string(data)};
  Ended ended;
  const std::lock_guard lock(mutex_);
  const auto entry = table_.find(number);
  if (entry == table_.end()) return;
  Replies& result = entry->second.result;
  // A site's master is addressed as member zero, so its reply may come from any member of that
  // site.
  const auto awaited = std::ranges::find_if(
      result.silent, [&](MemberId member) { return member == from || member == MemberId{}; });
  if (awaited == result.silent.end()) return;
  result.silent.erase(awaited);
  result.replies.push_back(std::move(reply));
  if (const auto status = entry->second.verdict()) end(entry, *status, ended);
}

Requests::Table::iterator Requests::decline(Table::iterator entry, MemberId from, Ended& ended) {
  if (std::erase(entry->second.result.silent, from) == 0) return std::next(entry);
  entry->second.declined.push_back(from);
  const auto status = entry->second.verdict();
  return status ? end(entry, *status, ended) : std::next(entry);
}

void Requests::decline(std::uint64_t number, MemberId from) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  if (const auto entry = table_.find(number); entry != table_.end()) decline(entry, from, ended);
}

void Requests::decline_all(MemberId from) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  for (auto entry = table_.begin(); entry != table_.end();) entry = decline(entry, from, ended);
}

void Requests::admit(std::shared_ptr<const View> view) {
  const std::lock_guard lock(mutex_);
  view_ = std::move(view);
}

void Requests::set_quorum(std::size_t quorum, bool quorate) {
  const std::lock_guard lock(mutex_);
  quorum_ = quorum;
  quorate_ = quorate;
}

void Requests::release_departed() {
  Ended ended;
  const std::lock_guard lock(mutex_);
  std::set<MemberId> members;
  for (const Member& member : view_->members) members.insert(member.id);
  for (auto entry = table_.begin(); entry != table_.end();) {
    Replies& result = entry->second.result;
    if (entry->second.request.to.site.empty()) {
      std::erase_if(result.silent, [&](MemberId member) {
        if (members.contains(member)) return false;
        result.departed.push_back(member);
        return true;
      });
    }
    const auto status = entry->second.verdict();
    entry = status ? end(entry, *status, ended) : std::next(entry);
  }
}

void Requests::set_sites(const std::vector<std::string>& sites) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  for (auto entry = table_.begin(); entry != table_.end();) {
    const std::string& site = entry->second.request.to.site;
    const bool lost = !site.empty() && std::ranges::find(sites, site) == sites.end();
    entry = lost ? end(entry, Status::not_member, ended) : std::next(entry);
  }
}

std::set<std::pair<MemberId, std::string>> Requests::remote_addressees() const {
  std::set<std::pair<MemberId, std::string>> addressees;
  const std::lock_guard lock(mutex_);
  for (const auto& [number, entry] : table_) {
    const Address& to = entry.request.to;
    if (!to.site.empty()) addressees.emplace(to.member, to.site);
  }
  return addressees;
}

void Requests::release_remote(MemberId member, const std::string& site) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  for (auto entry = table_.begin(); entry != table_.end();) {
    const Address& to = entry->second.request.to;
    const bool gone = to.member == member && to.site == site;
    entry = gone ? end(entry, Status::not_member, ended) : std::next(entry);
  }
}

void Requests::expire(TimePoint now) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    end(table_.find(deadlines_.begin()->second), Status::timed_out, ended);
  }
}

void Requests::close() {
  Ended ended;
  const std::lock_guard lock(mutex_);
  closed_ = true;
  while (!table_.empty()) end(table_.begin(), Status::closed, ended);
}

std::optional<TimePoint> Requests::next_deadline() const {
  const std::lock_guard lock(mutex_);
  if (deadlines_.empty()) return {};
  return deadlines_.begin()->first;
}

}  // namespace covey
