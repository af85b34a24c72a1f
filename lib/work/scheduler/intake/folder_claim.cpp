#include "scheduler/intake/folder_claim.h"

#include <fmt/core.h>

#include "base/hash.h"
#include "covey/error.h"
#include "store/store.h"

namespace covey::intake {

// The claim is the name of an empty folder, so it is never half written. If two stores claim a
// folder at once, both names stay, and both are refused.
void claim_folder(Files& files, const Path& folder, const StoreIdentities& identities) {
  const std::string own = fmt::format(
      "{:016x}", stable_hash(store::digest_of(identities.store + "/" + identities.database)));
  const Path claims = folder / ".covey" / "owner";
  files.make_real_folder(claims.parent_path());
  files.make_real_folder(claims);
  std::vector<std::string> found = files.names(claims, 2);
  if (found.empty()) {
    files.make_real_folder(claims / own);
    found = files.names(claims, 2);
  }
  if (found == std::vector{own}) return;
  throw Error(
      fmt::format("{} belongs to another store, so no file is taken. Give this cluster a folder "
                  "of its own or, if its store has replaced that one, delete {}",
                  folder.native(), claims.native()));
}

}  // namespace covey::intake
