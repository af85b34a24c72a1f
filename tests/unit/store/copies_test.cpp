// Backups, restores under a live store, and who may read its files.
#include <sys/stat.h>

#include <filesystem>

#include "fixture.h"
#include "store/cluster_settings.h"
#include "store/sql/database.h"
#include "store/sqlite/backup.h"
#include "store/sqlite/sqlite_file.h"

namespace covey::store {
namespace {

std::string path_of(const std::string& url) {
  return url.substr(url.find(':') + 1);
}

TEST_CASE("a backup of a store in use has every commit, and is the owner's alone") {
  const std::string url = test::fresh_store("sqlite");
  const std::string file = path_of(test::fresh_store("sqlite"));
  TestStore store(url);
  const Instance row = store.add();
  back_up({url}, file);
  CHECK(std::filesystem::status(file).permissions() == std::filesystem::perms(0600));
  CHECK(message_of([&] { back_up({url}, file); }).ends_with("exists; name a new file"));

  TestStore copy("sqlite:" + file);
  CHECK(copy.text(row.document) == "text");
  CHECK(copy.fingerprint() != store.fingerprint());
  CHECK(TestStore(url).fingerprint() == store.fingerprint());
}

TEST_CASE("a restore stops those who use the store, and gives out no id twice") {
  const std::string url = test::fresh_store("sqlite");
  const std::string file = path_of(test::fresh_store("sqlite"));
  TestStore store(url);
  const Lease lease = store.acquire(node_lease("a"), "one");
  back_up({url}, file);
  const Instance forgotten = store.add();
  restore(file, {url});
  CHECK_THROWS_AS(store.add(), Restored);
  CHECK_THROWS_AS(store.renew(lease.fence()), Restored);
  TestStore afterwards(url);
  CHECK(afterwards.list({}).empty());
  CHECK(afterwards.add().id > forgotten.id);
}

TEST_CASE("a store that goes back in time by other means is noticed before an id is reused") {
  const std::string url = each_database();
  TestStore store(url);
  const Lease lease = store.acquire(node_lease("a"), "one");
  const Instance forgotten = store.add();
  sql::Database({.url = url}).write([&](sql::Connection& db) {
    db.script("DELETE FROM covey_instances; UPDATE covey_cluster SET next_instance = 1");
    if (db.dialect() == sql::Dialect::postgres)
      db.script("ALTER SEQUENCE covey_instance_ids RESTART");
  });
  CHECK_THROWS_AS(store.add(), Restored);
  CHECK_THROWS_AS(store.renew(lease.fence()), Restored);
  CHECK(TestStore(url).add().id > forgotten.id);
}

TEST_CASE("all who open a store have one channel key, and a new identity brings another") {
  const std::string url = each_database();
  TestStore store(url);
  TestStore other(url);
  const std::string key = channel_key(store);
  CHECK(channel_key(other) == key);
  store.renew_identity();
  CHECK(channel_key(store) != key);
}

TEST_CASE("a SQLite store's files are the owner's alone, also if they were not before") {
  const std::string url = test::fresh_store("sqlite");
  TestStore(url).add();
  REQUIRE(::chmod(path_of(url).c_str(), 0644) == 0);
  TestStore store(url);
  store.add();
  for (const char* suffix : {"", "-wal", "-shm", "-turn"}) {
    CHECK(std::filesystem::status(path_of(url) + suffix).permissions() ==
          std::filesystem::perms(0600));
  }
}

TEST_CASE("file systems that hosts may share are told from local ones") {
  for (const char* type : {"nfs4", "cifs", "ceph", "fuse.sshfs", "fuse.glusterfs"})
    CHECK(sql::is_network_file_system(type));
  for (const char* type : {"ext4", "overlay", "tmpfs", "fuseblk", "fuse.fuse-overlayfs"})
    CHECK_FALSE(sql::is_network_file_system(type));
}

}  // namespace
}  // namespace covey::store
