#pragma once

#include <string>
#include <vector>

#include "store/sql/connection.h"
#include "store/versions.h"

// The tables of versions and declarations. `Store` states each call's contract.
namespace covey::store::tables {

void declare(sql::Connection& db, const std::string& node, const std::string& holder,
             const std::vector<Version>& versions);
void deploy(sql::Connection& db, const std::string& node, const Version& version);
std::vector<Version> read_versions(sql::Connection& db, const VersionFilter& filter);
std::vector<Declaration> read_declarations(sql::Connection& db, const std::string& process);

}  // namespace covey::store::tables
