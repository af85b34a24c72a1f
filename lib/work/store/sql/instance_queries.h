#pragma once

#include <string>
#include <vector>

#include "store/sql/connection.h"
#include "store/store.h"

// Searches in the instances and their history. `Store` states each call's contract.
namespace covey::store::tables {

/// Set `outdated` for tables of the previous release.
std::vector<Instance> list_instances(sql::Connection& db, const Filter& filter, const Page& page,
                                     bool outdated);
std::vector<Tally> tally_instances(sql::Connection& db, const Filter& filter, bool outdated);
std::int64_t count_instances(sql::Connection& db, const Filter& filter, std::int64_t most,
                             bool outdated);
std::vector<ProcessTally> tally_unfinished(sql::Connection& db);
std::vector<Event> read_history(sql::Connection& db, InstanceId id, bool outdated);

}  // namespace covey::store::tables
