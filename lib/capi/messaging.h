#pragma once

#include "capi/boundary.h"

// The calls that a channel and a fork have alike. They throw `ConfigError` for a wrong argument.
namespace covey::capi {

inline std::string_view payload(const void* data, size_t size) {
  if (size == 0) return {};
  return {static_cast<const char*>(required(data, "data")), size};
}

inline void check_flags(unsigned flags, unsigned known) {
  if ((flags & ~known) != 0) throw ConfigError("a flag does not apply to this call");
}

inline GroupRequest group_request(unsigned flags, int64_t timeout) {
  GroupRequest request{.timeout = patience(timeout),
                       .no_loopback = (flags & COVEY_NO_LOOPBACK) != 0};
  const unsigned await = flags & ~unsigned{COVEY_NO_LOOPBACK};
  if (await == COVEY_AWAIT_FIRST) {
    request.await = Await::first;
  } else if (await == COVEY_AWAIT_MAJORITY) {
    request.await = Await::majority;
  } else {
    check_flags(await, COVEY_AWAIT_ALL);
  }
  return request;
}

inline Replies as_replies(Reply reply) {
  Replies replies{reply.status};
  if (reply.status == Status::ok) replies.replies.push_back(std::move(reply));
  return replies;
}

inline Address address_of(uint64_t to, const char* site = nullptr) {
  if (to != COVEY_EVERYONE) return {MemberId{to}, site != nullptr ? site : ""};
  if (site != nullptr && *site != '\0') throw ConfigError("COVEY_EVERYONE takes no site");
  return everyone;
}

inline void visit_replies(const Replies& outcome, covey_reply_callback visit, void* user) {
  for (const Reply& reply : outcome.replies) {
    visit(user, static_cast<uint64_t>(reply.from), reply.data.data(), reply.data.size());
  }
}

template <typename Sender>
Status send_on(Sender& sender, const Address& to, const void* data, size_t size, unsigned flags,
               int64_t timeout) {
  check_flags(flags, COVEY_UNRELIABLE | COVEY_NO_LOOPBACK | COVEY_THIS_SITE_ONLY);
  const SendOptions options{patience(timeout), (flags & COVEY_UNRELIABLE) != 0,
                            (flags & COVEY_NO_LOOPBACK) != 0, (flags & COVEY_THIS_SITE_ONLY) != 0};
  return sender.send(to, payload(data, size), options);
}

template <typename Sender>
Status request_on(Sender& sender, const Address& to, std::string_view question,
                  const GroupRequest& options, covey_reply_callback visit, void* user) {
  required(visit, "visit");
  const Replies outcome = to.whole_group
                              ? sender.request_group(question, options)
                              : as_replies(sender.request(to, question, options.timeout));
  visit_replies(outcome, visit, user);
  return outcome.status;
}

template <typename Sender>
Status request_async_on(Sender& sender, const Address& to, std::string_view question,
                        const GroupRequest& options, covey_reply_callback visit,
                        covey_done_callback done, void* user) {
  const auto finish = [visit = required(visit, "visit"), done = required(done, "done"),
                       user](const Replies& outcome) {
    visit_replies(outcome, visit, user);
    done(user, report(outcome.status));
  };
  if (to.whole_group) return sender.request_group(question, options, finish);
  return sender.request(to, question, options.timeout,
                        [finish](Reply reply) { finish(as_replies(std::move(reply))); });
}

template <typename Sender>
Status reply_on(Sender& sender, const covey_message* request, const void* data, size_t size) {
  const ReplyTo& to = object(required(request, "request"))->reply_to;
  if (!to) throw ConfigError("the message is no request");
  return sender.reply(to, payload(data, size));
}

template <typename Receiver>
Status poll_on(Receiver& receiver, int64_t timeout) {
  if (receiver.descriptor() < 0) throw ConfigError("the channel is not polled");
  return receiver.poll(patience(timeout));
}

}  // namespace covey::capi
