#include "covey/fork.h"

#include <fmt/core.h>

#include "capi/messaging.h"

using covey::capi::guarded;
using covey::capi::required;

struct covey_fork : covey::Fork {
  using Fork::Fork;
};

namespace {

/// C has one type for both kinds of options, so what a fork cannot obey is refused here.
covey::ForkOptions fork_options(const char* name, const covey::ChannelOptions& given) {
  const covey::ChannelOptions defaults;
  const std::pair<bool, const char*> settings[] = {
      {given.on_state || given.get_state || given.on_state_lost || given.state_machine, "a state"},
      {given.on_elected || given.quorum != 0, "a leader"},
      {given.observer || !given.eligible, "a role"},
      {given.stack != defaults.stack || !given.variables.empty(), "a stack"},
      {!given.name.empty() || !given.metadata.empty(), "a member's name or metadata"},
      {given.join_only || given.linger != defaults.linger, "a way to join or leave"},
      {given.on_site_loss || given.on_sites, "sites"},
      {given.on_suspicion != nullptr, "suspicions"},
      {given.log != nullptr, "a log"}};
  for (const auto& [set, what] : settings) {
    if (set) throw covey::ConfigError(fmt::format("only the main channel has {}", what));
  }
  return {name, given.on_view, given.on_message, given.on_error, given.delivery};
}

}  // namespace

covey_status covey_fork_open(covey_channel* channel, const char* name, const covey_options* options,
                             covey_fork** fork) {
  return guarded([&] {
    *required(fork, "fork") = nullptr;
    auto chosen = fork_options(required(name, "name"), required(options, "options")->value);
    // Callbacks may run as soon as the fork is made, and need its handle to reply.
    void* memory = ::operator new(sizeof(covey_fork));
    *fork = static_cast<covey_fork*>(memory);
    try {
      new (memory) covey_fork(*required(channel, "channel"), std::move(chosen));
    } catch (...) {
      *fork = nullptr;
      ::operator delete(memory);
      throw;
    }
  });
}

void covey_fork_close(covey_fork* fork) {
  if (fork != nullptr) guarded([&] { fork->close(); });
}

void covey_fork_free(covey_fork* fork) {
  delete fork;
}

covey_status covey_fork_send(covey_fork* fork, uint64_t to, const void* data, size_t size,
                             unsigned flags, int64_t timeout) {
  return guarded([&] {
    return covey::capi::send_on(*required(fork, "fork"), covey::capi::address_of(to), data, size,
                                flags, timeout);
  });
}

covey_status covey_fork_request(covey_fork* fork, uint64_t to, const void* data, size_t size,
                                unsigned flags, int64_t timeout, covey_reply_callback visit,
                                void* user) {
  return guarded([&] {
    return covey::capi::request_on(*required(fork, "fork"), covey::capi::address_of(to),
                                   covey::capi::payload(data, size),
                                   covey::capi::group_request(flags, timeout), visit, user);
  });
}

covey_status covey_fork_request_async(covey_fork* fork, uint64_t to, const void* data, size_t size,
                                      unsigned flags, int64_t timeout, covey_reply_callback visit,
                                      covey_done_callback done, void* user) {
  return guarded([&] {
    return covey::capi::request_async_on(
        *required(fork, "fork"), covey::capi::address_of(to), covey::capi::payload(data, size),
        covey::capi::group_request(flags, timeout), visit, done, user);
  });
}

covey_status covey_fork_reply(covey_fork* fork, const covey_message* request, const void* data,
                              size_t size) {
  return guarded(
      [&] { return covey::capi::reply_on(*required(fork, "fork"), request, data, size); });
}

covey_status covey_fork_poll(covey_fork* fork, int64_t timeout) {
  return guarded([&] { return covey::capi::poll_on(*required(fork, "fork"), timeout); });
}

int covey_fork_descriptor(const covey_fork* fork) {
  return fork != nullptr ? fork->descriptor() : -1;
}
