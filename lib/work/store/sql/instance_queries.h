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
std::vector<Tally> tally_instances(sql::Connection& db, const Filter& filter);
std::vector<Event> read_history(sql::Connection& db, InstanceId id);
/// Returns the owners of the active instances.
std::vector<std::string> read_owners(sql::Connection& db);

}  // namespace covey::store::tables
