#include "capi/messaging.h"

using covey::capi::guarded;
using covey::capi::handle;
using covey::capi::patience;
using covey::capi::required;

covey_status covey_open(const char* cluster, const covey_options* options,
                        covey_channel** channel) {
  return guarded([&] {
    *required(channel, "channel") = nullptr;
    covey::ChannelOptions chosen = required(options, "options")->value;
    chosen.cluster = required(cluster, "cluster");
    *channel = new covey_channel(std::move(chosen));
  });
}

covey_status covey_connect(covey_channel* channel, int64_t timeout) {
  return guarded([&] { required(channel, "channel")->connect(patience(timeout)); });
}

void covey_close(covey_channel* channel) {
  if (channel != nullptr) guarded([&] { channel->close(); });
}

size_t covey_undelivered_bytes(const covey_channel* channel) {
  return channel != nullptr ? channel->undelivered_bytes() : 0;
}

void covey_free(covey_channel* channel) {
  delete channel;
}

const covey_member* covey_self(const covey_channel* channel) {
  return channel != nullptr ? handle(&channel->self()) : nullptr;
}

uint64_t covey_leader(const covey_channel* channel) {
  return channel != nullptr ? static_cast<uint64_t>(channel->leadership().leader) : 0;
}

uint64_t covey_leading_term(const covey_channel* channel) {
  const covey::Leadership now = channel != nullptr ? channel->leadership() : covey::Leadership{};
  return now.leading ? now.term : 0;
}

covey_status covey_declare_missing_dead(covey_channel* channel) {
  return guarded([&] { required(channel, "channel")->declare_missing_dead(); });
}

covey_status covey_resign(covey_channel* channel) {
  const covey_status status = guarded([&] { return required(channel, "channel")->resign(); });
  if (status != COVEY_NOT_MEMBER) return status;
  return covey::capi::fail(status, "no other member can take over the lead");
}

covey_status covey_change_eligible(covey_channel* channel, int eligible) {
  return guarded([&] { return required(channel, "channel")->set_eligible(eligible != 0); });
}

covey_status covey_change_metadata(covey_channel* channel, const char* const* keys,
                                   const char* const* values, size_t count) {
  return guarded([&] {
    covey::Metadata metadata;
    for (size_t i = 0; i < count; ++i) {
      metadata[required(required(keys, "keys")[i], "a key")] =
          required(required(values, "values")[i], "a value");
    }
    return required(channel, "channel")->set_metadata(std::move(metadata));
  });
}

covey_status covey_latest_view(const covey_channel* channel, covey_view_callback visit,
                               void* user) {
  return guarded([&] {
    const auto view = required(channel, "channel")->view();
    required(visit, "visit")(user, handle(view.get()));
  });
}

covey_status covey_counters(const covey_channel* channel,
                            void (*visit)(void* user, const char* name, uint64_t value),
                            void* user) {
  return guarded([&] {
    required(visit, "visit");
    for (const auto& [name, value] : required(channel, "channel")->counters()) {
      visit(user, name.c_str(), value);
    }
  });
}

covey_status covey_metrics(const covey_channel* channel,
                           void (*visit)(void* user, const char* text), void* user) {
  return guarded(
      [&] { required(visit, "visit")(user, required(channel, "channel")->metrics().c_str()); });
}

covey_status covey_send(covey_channel* channel, uint64_t to, const void* data, size_t size,
                        unsigned flags, int64_t timeout) {
  return guarded([&] {
    return covey::capi::send_on(*required(channel, "channel"), covey::capi::address_of(to), data,
                                size, flags, timeout);
  });
}

covey_status covey_request(covey_channel* channel, uint64_t to, const void* data, size_t size,
                           unsigned flags, int64_t timeout, covey_reply_callback visit,
                           void* user) {
  return guarded([&] {
    return covey::capi::request_on(*required(channel, "channel"), covey::capi::address_of(to),
                                   covey::capi::payload(data, size),
                                   covey::capi::group_request(flags, timeout), visit, user);
  });
}

covey_status covey_request_async(covey_channel* channel, const char* site, uint64_t to,
                                 const void* data, size_t size, unsigned flags, int64_t timeout,
                                 covey_reply_callback visit, covey_done_callback done, void* user) {
  return guarded([&] {
    return covey::capi::request_async_on(
        *required(channel, "channel"), covey::capi::address_of(to, site),
        covey::capi::payload(data, size), covey::capi::group_request(flags, timeout), visit, done,
        user);
  });
}

covey_status covey_reply(covey_channel* channel, const covey_message* request, const void* data,
                         size_t size) {
  return guarded(
      [&] { return covey::capi::reply_on(*required(channel, "channel"), request, data, size); });
}

covey_status covey_await_state(covey_channel* channel, int64_t timeout) {
  return guarded([&] { return required(channel, "channel")->await_state(patience(timeout)); });
}

covey_status covey_poll(covey_channel* channel, int64_t timeout) {
  return guarded([&] { return covey::capi::poll_on(*required(channel, "channel"), timeout); });
}

int covey_descriptor(const covey_channel* channel) {
  return channel != nullptr ? channel->descriptor() : -1;
}
