#pragma once

#include <memory>
#include <string>

#include "stack/disk.h"

// What an operator can do to the log of a voter that is not running. Each call blocks, returns a
// description of the log for people, and throws `Error` if there is no whole log.
namespace covey::raft {

std::string describe_log(std::shared_ptr<Disk> disk);
/// Declares that a copied log has taken the place of its original, which has not run since.
std::string accept_copy(std::shared_ptr<Disk> disk);
/// Makes the log the only voter of a new cluster. The other voters keep their names, and are
/// admitted again once they start with empty logs. `random` identifies the new cluster.
std::string recover_from(std::shared_ptr<Disk> disk, std::uint64_t random);

}  // namespace covey::raft
