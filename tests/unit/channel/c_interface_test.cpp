#include "covey/covey.h"
#include "peers.h"

namespace covey::test {
namespace {

/// A member that uses the C interface alone. It answers requests with their own data.
struct CMember {
  CMember(const char* name, bool founder) : state(founder ? Texts{"a", "bc"} : Texts{}) {
    covey_options* options = covey_options_new(this);
    covey_set_stack(options, "${stack}");
    covey_set_variable(options, "stack", loopback_stack(founder, ":STATE_TRANSFER").c_str());
    covey_set_name(options, name);
    covey_set_metadata(options, "role", "tester");
    covey_set_quorum(options, 2);
    covey_on_view(options, note_view);
    covey_on_message(options, note_message);
    covey_on_leader(options, [](void* user, uint64_t term) { of(user).terms.add(term); });
    covey_on_log(options, [](void* user, int, const char* text) { of(user).log.add(text); });
    covey_on_state(options, give, take);
    REQUIRE(covey_open("c", options, &channel) == COVEY_OK);
    covey_options_free(options);
    REQUIRE(covey_connect(channel, -1) == COVEY_OK);
    REQUIRE(covey_await_state(channel, INT64_MAX) == COVEY_OK);
  }
  ~CMember() { covey_free(channel); }

  static CMember& of(void* user) { return *static_cast<CMember*>(user); }

  static void note_view(void* user, const covey_view* view) {
    std::string text = std::to_string(covey_view_size(view));
    for (size_t i = 0; const covey_member* member = covey_view_joined(view, i); ++i) {
      text += std::string(" +") + covey_member_name(member);
    }
    const char* reason = nullptr;
    for (size_t i = 0; const covey_member* member = covey_view_departed(view, i, &reason); ++i) {
      text += std::string(" ") + covey_member_name(member) + " " + reason;
    }
    of(user).views.add(text);
  }

  static void note_message(void* user, const covey_message* message) {
    const void* data = covey_message_data(message);
    if (covey_message_is_request(message) == 0)
      return of(user).kept.add(covey_message_copy(message));
    covey_reply(of(user).channel, message, data, covey_message_size(message));
  }

  static size_t give(void* user, uint64_t index, const void** data) {
    if (index == of(user).state.size()) return 0;
    *data = of(user).state[index].data();
    return of(user).state[index].size();
  }

  static void take(void* user, const void* data, size_t size, int /*first*/, int last) {
    if (last == 0) of(user).state.emplace_back(static_cast<const char*>(data), size);
  }

  Texts state;
  Journal<std::string> views;
  Journal<std::string> log;
  Journal<covey_message*> kept;
  Journal<uint64_t> terms;
  covey_channel* channel = nullptr;
};

void collect_reply(void* texts, uint64_t /*from*/, const void* data, size_t size) {
  static_cast<Texts*>(texts)->emplace_back(static_cast<const char*>(data), size);
}

TEST_CASE("the C interface gives views, messages, requests, state, a leader and counters") {
  const CMember first("first", true);
  const CMember second("second", false);
  const uint64_t first_id = covey_member_id(covey_self(first.channel));
  CHECK(second.state == Texts{"a", "bc"});
  CHECK(covey_leader(second.channel) == first_id);
  CHECK(mentions(first.log.await(1)[0], "STATE_TRANSFER"));

  REQUIRE(covey_send(second.channel, COVEY_EVERYONE, "a\0b", 3, COVEY_NO_LOOPBACK, -1) == COVEY_OK);
  covey_message* message = first.kept.await(1)[0];
  CHECK(std::string(static_cast<const char*>(covey_message_data(message)),
                    covey_message_size(message)) == std::string("a\0b", 3));
  CHECK(covey_message_is_multicast(message) == 1);
  CHECK(std::string(covey_member_metadata(covey_message_from(message), "role")) == "tester");
  CHECK(covey_reply(first.channel, message, "", 0) == COVEY_INVALID);
  covey_message_free(message);

  Texts replies;
  CHECK(covey_request(second.channel, first_id, "one", 3, 0, -1, collect_reply, &replies) ==
        COVEY_OK);
  CHECK(covey_request(second.channel, COVEY_EVERYONE, "all", 3, COVEY_AWAIT_MAJORITY, -1,
                      collect_reply, &replies) == COVEY_OK);
  CHECK(replies == Texts{"one", "all", "all"});

  std::map<std::string, uint64_t> counters;
  covey_counters(
      first.channel,
      [](void* user, const char* name, uint64_t value) {
        (*static_cast<decltype(counters)*>(user))[name] = value;
      },
      &counters);
  CHECK(counters["STATE_TRANSFER.transfers_begun"] == 1);

  covey_close(second.channel);
  CHECK(first.views.await(3) == Texts{"1 +first", "2 +second", "1 second left"});
  CHECK(first.terms.await(2)[1] == 0);
  CHECK(covey_send(second.channel, first_id, nullptr, 0, 0, 0) == COVEY_CLOSED);
}

TEST_CASE("the C interface turns every failure into a status and a text") {
  const auto fails = [](covey_status status, covey_status expected, const char* words) {
    return status == expected && mentions(covey_last_error(), words);
  };
  covey_options* options = covey_options_new(nullptr);
  covey_channel* channel = nullptr;
  CHECK(fails(covey_set_name(options, nullptr), COVEY_INVALID, "name is null"));
  CHECK(fails(covey_connect(nullptr, 0), COVEY_INVALID, "channel is null"));
  covey_set_stack(options, "SHARED_LOOPBACK:NO_SUCH");
  CHECK(fails(covey_open("c", options, &channel), COVEY_INVALID, "NO_SUCH"));
  CHECK(channel == nullptr);
  CHECK(covey_view_member(nullptr, 0) == nullptr);

  covey_set_stack(options, loopback_stack(false).c_str());
  REQUIRE(covey_open("lonely", options, &channel) == COVEY_OK);
  CHECK(covey_descriptor(channel) == -1);
  CHECK(fails(covey_poll(channel, 0), COVEY_INVALID, "not polled"));
  CHECK(fails(covey_send(channel, 1, nullptr, 1, 0, 0), COVEY_INVALID, "data is null"));
  CHECK(fails(covey_send(channel, 1, "", 0, COVEY_AWAIT_FIRST, 0), COVEY_INVALID, "flag"));
  CHECK(fails(covey_send(channel, 1, "", 0, 0, 0), COVEY_NOT_MEMBER, "not in the view"));
  CHECK(fails(covey_connect(channel, 1), COVEY_FAILED, "no view"));
  covey_free(channel);
  covey_options_free(options);
}

}  // namespace
}  // namespace covey::test
