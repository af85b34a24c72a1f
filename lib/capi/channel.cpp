#include "capi/boundary.h"

using covey::capi::guarded;
using covey::capi::handle;
using covey::capi::object;
using covey::capi::patience;
using covey::capi::required;

struct covey_channel : covey::Channel {
  using Channel::Channel;
};

namespace {

std::string_view payload(const void* data, size_t size) {
  if (size == 0) return {};
  return {static_cast<const char*>(required(data, "data")), size};
}

void check_flags(unsigned flags, unsigned known) {
  if ((flags & ~known) != 0) throw covey::ConfigError("a flag does not apply to this call");
}

covey::GroupRequest group_request(unsigned flags, int64_t timeout) {
  covey::GroupRequest request{.timeout = patience(timeout),
                              .no_loopback = (flags & COVEY_NO_LOOPBACK) != 0};
  const unsigned await = flags & ~unsigned{COVEY_NO_LOOPBACK};
  if (await == COVEY_AWAIT_FIRST) {
    request.await = covey::Await::first;
  } else if (await == COVEY_AWAIT_MAJORITY) {
    request.await = covey::Await::majority;
  } else {
    check_flags(await, COVEY_AWAIT_ALL);
  }
  return request;
}

covey::Replies as_replies(covey::Reply reply) {
  covey::Replies replies{reply.status};
  if (reply.status == covey::Status::ok) replies.replies.push_back(std::move(reply));
  return replies;
}

}  // namespace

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

covey_status covey_declare_missing_dead(covey_channel* channel) {
  return guarded([&] { required(channel, "channel")->declare_missing_dead(); });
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

covey_status covey_send(covey_channel* channel, uint64_t to, const void* data, size_t size,
                        unsigned flags, int64_t timeout) {
  return guarded([&] {
    check_flags(flags, COVEY_UNRELIABLE | COVEY_NO_LOOPBACK);
    const covey::SendOptions options{patience(timeout), (flags & COVEY_UNRELIABLE) != 0,
                                     (flags & COVEY_NO_LOOPBACK) != 0};
    const auto address =
        to == COVEY_EVERYONE ? covey::Address(covey::everyone) : covey::MemberId{to};
    return required(channel, "channel")->send(address, payload(data, size), options);
  });
}

covey_status covey_request(covey_channel* channel, uint64_t to, const void* data, size_t size,
                           unsigned flags, int64_t timeout, covey_reply_callback visit,
                           void* user) {
  return guarded([&] {
    required(channel, "channel");
    required(visit, "visit");
    const covey::GroupRequest options = group_request(flags, timeout);
    const std::string_view question = payload(data, size);
    const covey::Replies outcome =
        to == COVEY_EVERYONE
            ? channel->request_group(question, options)
            : as_replies(channel->request(covey::MemberId{to}, question, options.timeout));
    for (const covey::Reply& reply : outcome.replies) {
      visit(user, static_cast<uint64_t>(reply.from), reply.data.data(), reply.data.size());
    }
    return outcome.status;
  });
}

covey_status covey_reply(covey_channel* channel, const covey_message* request, const void* data,
                         size_t size) {
  return guarded([&] {
    const covey::ReplyTo& to = object(required(request, "request"))->reply_to;
    if (!to) throw covey::ConfigError("the message is no request");
    return required(channel, "channel")->reply(to, payload(data, size));
  });
}

covey_status covey_await_state(covey_channel* channel, int64_t timeout) {
  return guarded([&] { return required(channel, "channel")->await_state(patience(timeout)); });
}

covey_status covey_poll(covey_channel* channel, int64_t timeout) {
  return guarded([&] {
    if (required(channel, "channel")->descriptor() < 0) {
      throw covey::ConfigError("the channel is not polled");
    }
    return channel->poll(patience(timeout));
  });
}

int covey_descriptor(const covey_channel* channel) {
  return channel != nullptr ? channel->descriptor() : -1;
}
