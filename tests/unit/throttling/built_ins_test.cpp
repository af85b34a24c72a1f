#include "throttling/built_ins.h"

#include <fmt/core.h>

#include "fixture.h"
#include "throttling/host_usage.h"

namespace covey::throttling {

TEST_CASE("the defaults are JPPF's, and nothing is on") {
  const Settings settings = settings_of({});
  CHECK(settings.period == std::chrono::milliseconds(2000));
  CHECK(make_built_ins(settings, {}).empty());
  const auto memory = settings_of({{".memory.threshold.active", "true"}}).memory;
  CHECK(memory->threshold == 90);
  CHECK(memory->max_times_false == 3);
}

TEST_CASE("a key of a plug-in that is off is reported as ignored") {
  for (const char* key : {".memory.threshold", "node.memoryLimit", ".cpu.threshold",
                          ".disk.minFree", "plugin.size"}) {
    config::Settings keys = keys_of({{key, "50"}});
    read_settings(keys);
    CHECK(keys.report().at(0).fate == config::KeyFate::ignored);
  }
}

TEST_CASE("memory is refused from the threshold on, and released after refusals in a row") {
  const auto root = test::scratch_folder();
  int releases = 0;
  const ReleaseHooks hooks{[] { throw std::runtime_error("no"); }, [&] { ++releases; }};
  const auto memory = make_built_ins(settings_of({{".memory.threshold.active", "true"},
                                                  {".memory.threshold", "87.5"},
                                                  {".memory.threshold.maxNbTimesFalse", "2"},
                                                  {"node.memoryLimit", "1024M"}}),
                                     hooks, root)["memory"];
  const auto accepts_at = [&](int kibibytes) {
    write_file(root / "proc/self/status", fmt::format("Name:\tcovey\nVmRSS:\t {} kB\n", kibibytes));
    return memory->accepts_new_jobs();
  };
  CHECK(!accepts_at(875'000));
  CHECK(memory->reason() == "88% of 1024 MB is in use, and the threshold is 87.5%");
  CHECK(accepts_at(874'999));
  CHECK(!accepts_at(900'000));
  CHECK(releases == 0);
  for (const int expected : {1, 1, 2}) {
    CHECK(!accepts_at(900'000));
    CHECK(releases == expected);
  }
}

TEST_CASE("the memory limit is the fullest cgroup's, or else the host's") {
  const auto root = test::scratch_folder();
  write_file(root / "proc/meminfo", "MemTotal: 1000 kB\nMemFree: 1 kB\nMemAvailable: 750 kB\n");
  const auto version_2 = [&](const std::string& group, const char* limit, const char* usage) {
    write_file(root / "sys/fs/cgroup" / group / "memory.max", limit);
    write_file(root / "sys/fs/cgroup" / group / "memory.current", usage);
    write_file(root / "sys/fs/cgroup" / group / "memory.stat",
               "inactive_file 70\nactive_file 30\n");
  };
  double expected = 25;
  SUBCASE("no limit") {
    write_file(root / "proc/self/cgroup", "0::/a\n");
    version_2("a", "max", "900");
  }
  SUBCASE("a parent that is fuller") {
    write_file(root / "proc/self/cgroup", "0::/a/b\n");
    version_2("a/b", "1000", "200");
    version_2("a", "2000", "1300");
    expected = 60;
  }
  SUBCASE("version 1, in a container") {
    write_file(root / "proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/1f\n0::/\n");
    const auto top = root / "sys/fs/cgroup/memory";
    write_file(top / "memory.limit_in_bytes", "1000\n");
    write_file(top / "memory.usage_in_bytes", "990\n");
    write_file(top / "memory.stat", "total_inactive_file 800\ntotal_active_file 90\n");
    expected = 10;
  }
  CHECK(fullest_memory(root).percent() == expected);
}

TEST_CASE("a cgroup's quota limits the usable cores") {
  const auto root = test::scratch_folder();
  const int unlimited = usable_cores(root);
  write_file(root / "proc/self/cgroup", "4:cpu,cpuacct:/x\n0::/a/b\n");
  write_file(root / "sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  write_file(root / "sys/fs/cgroup/cpu/x/cpu.cfs_quota_us", "-1\n");
  write_file(root / "sys/fs/cgroup/cpu/x/cpu.cfs_period_us", "100000\n");
  CHECK(usable_cores(root) == unlimited);
  SUBCASE("version 2, on a parent") {
    write_file(root / "sys/fs/cgroup/a/cpu.max", "50000 100000\n");
  }
  SUBCASE("version 1") {
    write_file(root / "sys/fs/cgroup/cpu/x/cpu.cfs_quota_us", "100000\n");
  }
  CHECK(usable_cores(root) == 1);
}

TEST_CASE("this host's usage can be read") {
  CHECK(resident_bytes("/") > 100'000);
  CHECK(fullest_memory("/").limit > resident_bytes("/"));
  CHECK(cpu_ticks("/").total > cpu_ticks("/").busy);
}

TEST_CASE("processor load is measured between checks") {
  const auto root = test::scratch_folder();
  const auto cpu = make_built_ins(
      settings_of({{".cpu.threshold.active", "true"}, {".cpu.threshold", "80%"}}), {}, root)["cpu"];
  const auto accepts_at = [&](int user, int idle) {
    write_file(root / "proc/stat", fmt::format("cpu  {} 0 0 {} 0 0 0 0 0 0\n", user, idle));
    return cpu->accepts_new_jobs();
  };
  CHECK(accepts_at(0, 9000));
  CHECK(!accepts_at(80, 9020));
  CHECK(!accepts_at(80, 9021));
  CHECK(accepts_at(159, 9041));
}

TEST_CASE("a disk must have its minimum free") {
  const auto disk = [](const std::string& path, const char* least) {
    return make_built_ins(
        settings_of({{".disk.active", "true"}, {".disk.path", path}, {".disk.minFree", least}}),
        {})["disk"];
  };
  const auto folder = test::scratch_folder();
  CHECK(disk(folder, "1")->accepts_new_jobs());
  CHECK(!disk(folder, "900000000G")->accepts_new_jobs());
  CHECK_THROWS(disk(folder / "absent", "1")->accepts_new_jobs());
}

}  // namespace covey::throttling
