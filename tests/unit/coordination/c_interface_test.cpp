#include "covey/covey.h"
#include "members.h"

namespace covey::test {
namespace {

/// A lone voter that uses the C interface alone. Its state machine keeps its last command.
struct CVoter {
  CVoter() {
    covey_options* options = covey_options_new(this);
    covey_set_stack(options, loopback_stack(true, logs.layer("v")).c_str());
    covey_set_name(options, "v");
    covey_set_state_machine(options, "last", run_machine);
    REQUIRE(covey_open("c-raft", options, &channel) == COVEY_OK);
    covey_options_free(options);
    REQUIRE(covey_connect(channel, -1) == COVEY_OK);
  }
  ~CVoter() { covey_free(channel); }

  static int run_machine(void* user, covey_machine_call call, const void* data, size_t size,
                         covey_output* output) {
    std::string& last = static_cast<CVoter*>(user)->last_command;
    covey_output_append(output, last.data(), last.size());
    if (call == COVEY_APPLY || call == COVEY_RESTORE)
      last.assign(static_cast<const char*>(data), size);
    return 0;
  }
  static void note(void* user, const void* data, size_t size) {
    static_cast<CVoter*>(user)->seen.add({static_cast<const char*>(data), size});
  }
  static void note_item(void* user, const char* key, const void* data, size_t size) {
    const std::string value =
        data != nullptr ? std::string(static_cast<const char*>(data), size) : "gone";
    static_cast<CVoter*>(user)->seen.add(key != nullptr ? key + ("=" + value) : "reset");
  }

  LogFolder logs;
  std::string last_command;
  Journal<std::string> seen;
  covey_channel* channel = nullptr;
};

}  // namespace

TEST_CASE_FIXTURE(CVoter, "C has locks and elections") {
  covey_lock* lock = nullptr;
  covey_lock* second = nullptr;
  covey_election* election = nullptr;
  REQUIRE(covey_lock_take(channel, "x", 60'000, -1, nullptr, nullptr, &lock) == COVEY_OK);
  CHECK(covey_lock_held(lock) == 1);
  CHECK(covey_lock_take(channel, "x", 60'000, 0, nullptr, nullptr, &second) == COVEY_NO_MATCH);
  CHECK(covey_lock_take(channel, "x", 5, 0, nullptr, nullptr, &second) == COVEY_INVALID);
  const auto note_token = [](void* user, uint64_t token) {
    static_cast<CVoter*>(user)->seen.add(std::to_string(token));
  };
  REQUIRE(covey_campaign(channel, "x", "here", 60'000, note_token, this, &election) == COVEY_OK);
  const uint64_t token = covey_lock_token(lock);
  covey_lock_free(lock);
  CHECK(std::stoull(seen.await(1).front()) > token);
  CHECK(covey_election_token(election) > token);
  const auto note_holder = [](void* user, uint64_t, const char* name, const char* value, uint64_t) {
    static_cast<CVoter*>(user)->seen.add(std::string(name) + " " + value);
  };
  CHECK(covey_holder(channel, "x", -1, note_holder, this) == COVEY_OK);
  CHECK(seen.now().back() == "v here");
  covey_election_free(election);
  CHECK(covey_holder(channel, "x", -1, note_holder, this) == COVEY_NO_MATCH);
}

TEST_CASE_FIXTURE(CVoter, "C has counters, the map and a state machine") {
  int64_t value = 0;
  CHECK(covey_counter_add(channel, "n", 5, -1, nullptr) == COVEY_INVALID);
  CHECK(covey_counter_add(channel, "n", 5, -1, &value) == COVEY_OK);
  CHECK(covey_counter_cas(channel, "n", 4, 9, -1) == COVEY_NO_MATCH);
  CHECK(covey_counter_cas(channel, "n", value, 9, -1) == COVEY_OK);
  CHECK(covey_counter_get(channel, "n", -1, &value) == COVEY_OK);
  CHECK(value == 9);

  CHECK(covey_map_get(channel, "k", -1, note, this) == COVEY_NO_MATCH);
  CHECK(covey_map_cas(channel, "k", nullptr, 0, "a", 1, -1) == COVEY_OK);
  CHECK(covey_map_put(channel, "k", "b", 1, -1) == COVEY_OK);
  CHECK(covey_map_get(channel, "k", -1, note, this) == COVEY_OK);
  CHECK(covey_map_list(channel, "", -1, note_item, this) == COVEY_OK);
  CHECK(covey_execute(channel, "one", 3, -1, nullptr, nullptr) == COVEY_OK);
  CHECK(covey_query(channel, nullptr, 0, -1, note, this) == COVEY_OK);
  covey_watch* watch = nullptr;
  REQUIRE(covey_map_watch(channel, "k", -1, note_item, this, &watch) == COVEY_OK);
  CHECK(covey_map_remove(channel, "k", -1) == COVEY_OK);
  CHECK(seen.await(6) == Texts{"b", "k=b", "one", "reset", "k=b", "k=gone"});
  covey_close(channel);
  CHECK(covey_counter_get(channel, "n", -1, &value) == COVEY_CLOSED);
  covey_watch_free(watch);
}

}  // namespace covey::test
