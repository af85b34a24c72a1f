#include "http/bulk_change.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "config/text.h"
#include "http/instance_filter.h"
#include "http/routes.h"

namespace covey::http {
namespace {

constexpr std::size_t matches_per_page = 10'000;

struct Matches {
  std::vector<InstanceId> all;        ///< In ascending order.
  std::vector<InstanceId> unchanged;  ///< Those of them that have not changed since some time.
};

/// Stands for the instances that a dry run found. No node remembers them, so any can confirm.
struct Counted {
  WallTime time;
  InstanceId last = 0;
  std::string digest;

  static std::string digest_of(const std::vector<InstanceId>& ids) {
    std::uint64_t hash = stable_hash({});
    for (const InstanceId id : ids) hash = stable_hash(fmt::format("{},", id), hash);
    return fmt::format("{:016x}", hash);
  }

  std::string text() const { return fmt::format("{}-{}-{}", milliseconds_of(time), last, digest); }
};

std::optional<Counted> read_counted(const Request& request) {
  const std::optional<std::string> text = request.text("counted");
  if (!text) return std::nullopt;
  const std::vector<std::string> parts = config::split(*text, "-");
  if (parts.size() != 3) throw ConfigError("counted must be as a dry run gave it");
  const std::chrono::milliseconds time(whole_number(parts[0], "counted", 0, INT64_MAX / 1'000'000));
  return Counted{WallTime(time), whole_number(parts[1], "counted", 0, INT64_MAX), parts[2]};
}

std::vector<InstanceState> states_reached(const InstanceFilter& filter, const BulkChange& change) {
  std::vector<InstanceState> states = change.states;
  std::erase_if(states, [&](InstanceState state) { return !allows(filter, state); });
  if (filter.ids.empty() && filter.states.empty()) {
    std::erase(states, InstanceState::completed);
    std::erase(states, InstanceState::terminated);
  }
  return states;
}

/// Leaves out the ids above `last`.
Matches find_matches(Node& node, const InstanceFilter& filter, const BulkChange& change,
                     InstanceId last, WallTime since) {
  Matches found;
  if (filter.states.empty()) return found;
  for (InstancePage page{.limit = matches_per_page}; page.after < last;) {
    const std::vector<Instance> rows = node.list(filter, page);
    for (const Instance& row : rows) {
      if (row.id > last || (change.would_change && !change.would_change(row))) continue;
      found.all.push_back(row.id);
      if (row.updated < since) found.unchanged.push_back(row.id);
    }
    if (rows.size() < page.limit) break;
    page.after = rows.back().id;
  }
  return found;
}

/// An older instance can have come to match only by a change, so the second try leaves those out.
std::vector<InstanceId> confirmed_ids(Matches found, const Counted& counted) {
  if (Counted::digest_of(found.all) == counted.digest) return std::move(found.all);
  if (Counted::digest_of(found.unchanged) == counted.digest) return std::move(found.unchanged);
  throw Refusal(409,
                fmt::format("the filter matches {} by now, which are not those counted, so "
                            "nothing was done; if they keep running, pause their process first",
                            found.all.size()));
}

}  // namespace

Response changed_response(std::size_t count) {
  return json_response(Json::object({{"changed", count}}));
}

Response run_bulk_change(Node& node, const Request& request, const BulkChange& change) {
  const bool dry_run = request.flag("dry_run");
  const std::optional<Counted> counted = read_counted(request);
  const std::optional<std::int64_t> expected = request.integer("expect", 0, INT64_MAX);
  const WallTime time = counted ? counted->time : wall_now() + std::chrono::milliseconds(1);
  InstanceFilter filter = read_filter(request, time);
  if (!dry_run && !counted && !expected) return changed_response(change.apply(filter));

  filter.states = states_reached(filter, change);
  Matches found = find_matches(node, filter, change, counted ? counted->last : INT64_MAX, time);
  if (dry_run) {
    const Counted now{time, found.all.empty() ? 0 : found.all.back(),
                      Counted::digest_of(found.all)};
    return json_response({{"matched", found.all.size()}, {"counted", now.text()}});
  }
  filter.ids = counted ? confirmed_ids(std::move(found), *counted) : std::move(found.all);
  if (expected && std::ssize(filter.ids) != *expected) {
    throw Refusal(409, fmt::format("the filter matches {} by now, and not {}, so nothing was done",
                                   filter.ids.size(), *expected));
  }
  return changed_response(filter.ids.empty() ? 0 : change.apply(filter));
}

}  // namespace covey::http
