#include "covey/coordination.h"

#include <fmt/core.h>

#include "capi/messaging.h"

using covey::Coordination;
using covey::capi::fail;
using covey::capi::guarded;
using covey::capi::patience;
using covey::capi::payload;
using covey::capi::required;

struct covey_lock {
  covey::Lock value;
};
struct covey_election {
  covey::Election value;
};
struct covey_watch {
  covey::Watch value;
};
struct covey_output {
  std::string bytes;
  bool failed = false;
};

namespace {

/// Runs `work` on the channel's coordination. If it returns false, `otherwise` says why.
template <typename Work>
covey_status coordinate(covey_channel* channel, int64_t timeout, Work work,
                        const char* otherwise = "") {
  bool done = true;
  const covey_status status = guarded([&] {
    const Coordination group(*required(channel, "channel"), patience(timeout));
    if constexpr (std::is_void_v<decltype(work(group))>) {
      work(group);
    } else {
      done = work(group);
    }
  });
  return done ? status : fail(COVEY_NO_MATCH, otherwise);
}

std::optional<std::string_view> value_or_none(const void* data, size_t size) {
  if (data == nullptr && size == 0) return {};
  return payload(data, size);
}

void show(covey_data_callback visit, void* user, const std::string& data) {
  if (visit != nullptr) visit(user, data.c_str(), data.size());
}

class MachineInC final : public covey::StateMachine {
 public:
  MachineInC(std::string name, covey_machine_callback callback, void* user)
      : name_(std::move(name)), callback_(callback), user_(user) {}

  std::string name() const override { return name_; }
  std::string apply(std::string_view command) override { return call(COVEY_APPLY, command); }
  std::string query(std::string_view question) const override {
    return call(COVEY_QUERY, question);
  }
  std::string snapshot() const override { return call(COVEY_SNAPSHOT, ""); }
  void restore(std::string_view snapshot) override { call(COVEY_RESTORE, snapshot); }

 private:
  std::string call(covey_machine_call what, std::string_view input) const {
    covey_output output;
    const int error = callback_(user_, what, input.data(), input.size(), &output);
    if (error != 0) throw covey::Error(fmt::format("the state machine returned {}", error));
    if (output.failed) throw covey::Error("the state machine's output could not be kept");
    return std::move(output.bytes);
  }

  const std::string name_;
  const covey_machine_callback callback_;
  void* const user_;
};

}  // namespace

covey_status covey_lock_take(covey_channel* channel, const char* name, int64_t lease, int64_t wait,
                             covey_lost_callback on_lost, void* user, covey_lock** lock) {
  constexpr int64_t voters_timeout = 30'000;
  const auto take = [&](const Coordination& group) {
    covey::LockOptions options{patience(lease)};
    if (on_lost != nullptr) options.on_lost = std::bind_front(on_lost, user);
    required(lock, "lock");
    auto taken = group.try_lock(required(name, "name"), patience(wait), std::move(options));
    if (taken) *lock = new covey_lock{std::move(*taken)};
    return taken.has_value();
  };
  if (lock != nullptr) *lock = nullptr;
  return coordinate(channel, voters_timeout, take, "another has the lock");
}

uint64_t covey_lock_token(const covey_lock* lock) {
  return lock != nullptr ? lock->value.token() : 0;
}

int covey_lock_held(const covey_lock* lock) {
  return lock != nullptr && lock->value.held() ? 1 : 0;
}

void covey_lock_free(covey_lock* lock) {
  delete lock;
}

covey_status covey_campaign(covey_channel* channel, const char* name, const char* value,
                            int64_t lease, covey_leader_callback on_change, void* user,
                            covey_election** election) {
  if (election != nullptr) *election = nullptr;
  return coordinate(channel, 0, [&](const Coordination& group) {
    covey::ElectionOptions options{patience(lease), required(value, "value")};
    if (on_change != nullptr) {
      options.on_elected = std::bind_front(on_change, user);
      options.on_deposed = std::bind_front(on_change, user, 0);
    }
    required(election, "election");
    *election = new covey_election{group.campaign(required(name, "name"), std::move(options))};
  });
}

uint64_t covey_election_token(const covey_election* election) {
  return election != nullptr ? election->value.token() : 0;
}

void covey_election_free(covey_election* election) {
  delete election;
}

covey_status covey_holder(covey_channel* channel, const char* name, int64_t timeout,
                          covey_holder_callback visit, void* user) {
  const auto find = [&](const Coordination& group) {
    required(visit, "visit");
    const auto holder = group.holder(required(name, "name"));
    if (holder) {
      visit(user, static_cast<uint64_t>(holder->member), holder->name.c_str(),
            holder->value.c_str(), holder->token);
    }
    return holder.has_value();
  };
  return coordinate(channel, timeout, find, "nobody has the lock");
}

covey_status covey_counter_add(covey_channel* channel, const char* name, int64_t amount,
                               int64_t timeout, int64_t* value) {
  return coordinate(channel, timeout, [&](const Coordination& group) {
    int64_t& result = *required(value, "value");
    result = group.add(required(name, "name"), amount);
  });
}

covey_status covey_counter_get(covey_channel* channel, const char* name, int64_t timeout,
                               int64_t* value) {
  return coordinate(channel, timeout, [&](const Coordination& group) {
    *required(value, "value") = group.count(required(name, "name"));
  });
}

covey_status covey_counter_cas(covey_channel* channel, const char* name, int64_t expected,
                               int64_t value, int64_t timeout) {
  const auto set = [&](const Coordination& group) {
    return group.compare_and_set(required(name, "name"), expected, value);
  };
  return coordinate(channel, timeout, set, "the counter has another value");
}

covey_status covey_map_put(covey_channel* channel, const char* key, const void* data, size_t size,
                           int64_t timeout) {
  return coordinate(channel, timeout, [&](const Coordination& group) {
    group.put(required(key, "key"), payload(data, size));
  });
}

covey_status covey_map_get(covey_channel* channel, const char* key, int64_t timeout,
                           covey_data_callback visit, void* user) {
  const auto get = [&](const Coordination& group) {
    const auto value = group.get(required(key, "key"));
    if (value) show(visit, user, *value);
    return value.has_value();
  };
  return coordinate(channel, timeout, get, "there is no such key");
}

covey_status covey_map_remove(covey_channel* channel, const char* key, int64_t timeout) {
  const auto remove = [&](const Coordination& group) { return group.remove(required(key, "key")); };
  return coordinate(channel, timeout, remove, "there is no such key");
}

covey_status covey_map_cas(covey_channel* channel, const char* key, const void* expected,
                           size_t expected_size, const void* data, size_t size, int64_t timeout) {
  const auto swap = [&](const Coordination& group) {
    return group.compare_and_swap(required(key, "key"), value_or_none(expected, expected_size),
                                  value_or_none(data, size));
  };
  return coordinate(channel, timeout, swap, "the key does not have that value");
}

covey_status covey_map_list(covey_channel* channel, const char* prefix, int64_t timeout,
                            covey_item_callback visit, void* user) {
  return coordinate(channel, timeout, [&](const Coordination& group) {
    required(visit, "visit");
    for (const auto& [key, value] : group.list(required(prefix, "prefix"))) {
      visit(user, key.c_str(), value.c_str(), value.size());
    }
  });
}

covey_status covey_map_watch(covey_channel* channel, const char* prefix, int64_t timeout,
                             covey_item_callback on_change, void* user, covey_watch** watch) {
  const auto relay = [on_change, user](const covey::MapUpdate& update) {
    if (update.reset) on_change(user, nullptr, nullptr, 0);
    for (const auto& [key, value, revision] : update.changes) {
      on_change(user, key.c_str(), value ? value->c_str() : nullptr, value ? value->size() : 0);
    }
  };
  if (watch != nullptr) *watch = nullptr;
  return coordinate(channel, timeout, [&](const Coordination& group) {
    required(on_change, "on_change");
    required(watch, "watch");
    *watch = new covey_watch{group.watch(required(prefix, "prefix"), relay)};
  });
}

void covey_watch_free(covey_watch* watch) {
  delete watch;
}

covey_status covey_set_state_machine(covey_options* options, const char* name,
                                     covey_machine_callback callback) {
  return guarded([&] {
    covey_options& chosen = *required(options, "options");
    chosen.value.state_machine = std::make_shared<MachineInC>(
        required(name, "name"), required(callback, "callback"), chosen.user);
  });
}

void covey_output_append(covey_output* output, const void* data, size_t size) {
  if (output == nullptr) return;
  output->failed |= guarded([&] { output->bytes += payload(data, size); }) != COVEY_OK;
}

covey_status covey_execute(covey_channel* channel, const void* data, size_t size, int64_t timeout,
                           covey_data_callback visit, void* user) {
  return coordinate(channel, timeout, [&](const Coordination& group) {
    show(visit, user, group.execute(payload(data, size)));
  });
}

covey_status covey_query(covey_channel* channel, const void* data, size_t size, int64_t timeout,
                         covey_data_callback visit, void* user) {
  return coordinate(channel, timeout, [&](const Coordination& group) {
    show(visit, user, group.query(payload(data, size)));
  });
}
