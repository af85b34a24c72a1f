#include "covey/covey.h"
#include "covey/protocol.h"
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

std::atomic<bool> link_is_cut = false;

class Cutter final : public Protocol {
 public:
  using Protocol::Protocol;
  void handle_up(Batch&& batch) override {
    if (!link_is_cut) env().pass_up(std::move(batch));
  }
};

size_t view_size(const covey_channel* channel) {
  size_t size = 0;
  covey_latest_view(
      channel,
      [](void* user, const covey_view* view) {
        *static_cast<size_t*>(user) = covey_view_size(view);
      },
      &size);
  return size;
}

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

TEST_CASE("the C interface makes requests that do not wait, and gives metrics") {
  const CMember first("fir\"st", true);
  CMember second("second", false);
  const auto note = [](void* user, uint64_t /*from*/, const void* data, size_t size) {
    static_cast<Journal<std::string>*>(user)->add({static_cast<const char*>(data), size});
  };
  const auto done = [](void* user, covey_status status) {
    static_cast<Journal<std::string>*>(user)->add(status == COVEY_OK ? "ok" : covey_last_error());
  };
  Journal<std::string> seen;
  const auto ask = [&](const char* site, uint64_t to) {
    return covey_request_async(second.channel, site, to, "?", 1, 0, -1, note, done, &seen);
  };
  CHECK(ask(nullptr, covey_member_id(covey_self(first.channel))) == COVEY_OK);
  seen.await(2);
  CHECK(ask("", COVEY_EVERYONE) == COVEY_OK);
  CHECK(seen.await(5) == Texts{"?", "ok", "?", "?", "ok"});
  CHECK(ask(nullptr, 7) == COVEY_NOT_MEMBER);
  CHECK(ask("far", COVEY_EVERYONE) == COVEY_INVALID);
  CHECK(std::string(covey_member_metadata_key(covey_self(first.channel), 0)) == "role");
  CHECK(covey_member_metadata_key(covey_self(first.channel), 1) == nullptr);

  CHECK(first.terms.await(1)[0] == covey_leading_term(first.channel));
  CHECK(covey_leading_term(second.channel) == 0);
  std::string metrics;
  covey_metrics(
      first.channel, [](void* user, const char* text) { *static_cast<std::string*>(user) = text; },
      &metrics);
  const std::string labels = R"({cluster="c",member="fir\"st")";
  CHECK(mentions(metrics, "covey_channel_view_members" + labels + "} 2\n"));
  CHECK(mentions(metrics, "covey_channel_leading" + labels + "} 1\n"));
  CHECK(mentions(metrics, "# TYPE covey_channel_layer_events_total counter\n"));
  CHECK(mentions(metrics, labels + R"(,layer="GMS",name="views"} 2)"));
  CHECK(mentions(metrics, "covey_channel_layer_value" + labels + R"(,layer="FD_ALL")"));
}

TEST_CASE("the C interface gives suspicions, and the subgroups of a merge") {
  register_layer({.name = "CUTTER",
                  .rank = Rank::fault,
                  .create = [](Environment& environment, const Attributes& /*attributes*/) {
                    return std::make_unique<Cutter>(environment);
                  }});
  const auto open = [](Journal<std::string>& seen, const char* name, const char* stack) {
    covey_options* options = covey_options_new(&seen);
    covey_set_stack(options, stack);
    covey_set_name(options, name);
    covey_on_suspicion(options, [](void* user, const covey_member* member, int suspected) {
      if (suspected != 0)
        static_cast<Journal<std::string>*>(user)->add(covey_member_name(member) + std::string("?"));
    });
    covey_on_view(options, [](void* user, const covey_view* view) {
      for (size_t group = 0; covey_view_subgroup_number(view, group) != 0; ++group) {
        for (size_t i = 0; const covey_member* member = covey_view_subgroup_member(view, group, i);
             ++i) {
          static_cast<Journal<std::string>*>(user)->add(std::to_string(group) +
                                                        covey_member_name(member));
        }
      }
    });
    covey_channel* channel = nullptr;
    REQUIRE(covey_open("c-merge", options, &channel) == COVEY_OK);
    covey_options_free(options);
    REQUIRE(covey_connect(channel, -1) == COVEY_OK);
    return std::unique_ptr<covey_channel, void (*)(covey_channel*)>(channel, covey_free);
  };
  Journal<std::string> seen;
  Journal<std::string> other;
  const auto a = open(seen, "a", "SHARED_LOOPBACK:PING:CUTTER:FD_ALL(timeout=300ms;interval=50ms)");
  const auto b =
      open(other, "b", "SHARED_LOOPBACK:PING:CUTTER:FD_ALL(timeout=300ms;interval=50ms)");
  REQUIRE(eventually([&] {
    return covey_leader(a.get()) != 0 && covey_leader(a.get()) == covey_leader(b.get());
  }));
  const auto has = [&](const char* entry) { return std::ranges::count(seen.now(), entry) > 0; };
  link_is_cut = true;
  CHECK(
      eventually([&] { return has("b?") && view_size(a.get()) == 1 && view_size(b.get()) == 1; }));
  link_is_cut = false;
  CHECK(eventually([&] { return (has("0a") && has("1b")) || (has("0b") && has("1a")); }));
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
