#include "channel/messenger.h"

#include <future>

#include "channel/deadline.h"

namespace covey {
namespace {

Reply only_reply(Replies&& replies, MemberId asked) {
  if (replies.replies.empty()) return {replies.status, asked};
  return std::move(replies.replies.front());
}

}  // namespace

Reply Messenger::request(const Address& to, std::string_view data, Duration timeout) {
  return only_reply(ask_and_wait({to, Await::first}, data, timeout), to.member);
}

Status Messenger::request(const Address& to, std::string_view data, Duration timeout,
                          std::function<void(Reply)> done) {
  return ask_later({to, Await::first}, data, timeout,
                   [done = std::move(done), asked = to.member](Replies replies) {
                     if (done) done(only_reply(std::move(replies), asked));
                   });
}

Requests::Request Messenger::group_request(const GroupRequest& options) const {
  return {everyone, options.await, options.no_loopback ? self_ : MemberId{}};
}

Replies Messenger::request_group(std::string_view data, const GroupRequest& options) {
  return ask_and_wait(group_request(options), data, options.timeout);
}

Status Messenger::request_group(std::string_view data, const GroupRequest& options,
                                std::function<void(Replies)> done) {
  return ask_later(group_request(options), data, options.timeout, std::move(done));
}

Status Messenger::reply(const ReplyTo& to, std::string_view data) {
  if (!to || to.member == everyone || to.fork != fork_) return Status::not_member;
  return owner_.outboxes.push({to.member, to.site}, {Record::Kind::reply, to.request, data}, {},
                              WhenFull::overdraw);
}

Status Messenger::poll(Duration timeout) {
  if (delivery_ != Delivery::polled) throw Error("poll needs a channel with Delivery::polled");
  return owner_.inbox.run(deadline_after(timeout));
}

Replies Messenger::ask_and_wait(Requests::Request request, std::string_view data,
                                Duration timeout) {
  if (must_not_wait() || (polls_here() && owner_.requests.needs_answer_from(self_, request)))
    return {Status::would_deadlock};
  const auto promise = std::make_shared<std::promise<Replies>>();
  std::future<Replies> outcome = promise->get_future();
  const TimePoint deadline = request.deadline = deadline_after(timeout);
  request.done = [promise](Replies&& replies) { promise->set_value(std::move(replies)); };
  std::uint64_t number = 0;
  const Status status = ask(std::move(request), data, timeout, WhenFull::wait, number);
  if (status != Status::ok) return {status};
  if (outcome.wait_until(deadline) != std::future_status::ready) owner_.requests.time_out(number);
  return outcome.get();
}

Status Messenger::ask_later(Requests::Request request, std::string_view data, Duration timeout,
                            std::function<void(Replies)> done) {
  const TimePoint deadline = request.deadline = deadline_after(timeout);
  request.done = [this, done = std::move(done)](Replies&& replies) mutable {
    complete(std::move(done), std::move(replies));
  };
  std::uint64_t number = 0;
  const Status status = ask(std::move(request), data, {}, when_full(WhenFull::refuse), number);
  if (status == Status::ok) watch_deadline(deadline);
  return status;
}

Status Messenger::ask(Requests::Request request, std::string_view data, Duration patience,
                      WhenFull full, std::uint64_t& number) {
  const Address to = request.to;
  const SendOptions sending{.timeout = patience, .no_loopback = request.except != MemberId{}};
  Status status = owner_.requests.open(std::move(request), number);
  if (status != Status::ok) return status;
  if (!to.site.empty() && owner_.on_remote_request) owner_.on_remote_request();
  status = owner_.outboxes.push(to, {Record::Kind::request, number, data}, sending, full);
  // A request that has ended meanwhile reports its result through its `done` function.
  return status == Status::ok || owner_.requests.cancel(number) ? status : Status::ok;
}

void Messenger::complete(std::function<void(Replies)> done, Replies&& replies) {
  if (owner_.inbox.closed()) return;
  std::size_t bytes = 0;
  for (const Reply& reply : replies.replies) bytes += reply.data.size();
  auto call = [this, done = std::move(done), replies = std::move(replies)]() mutable {
    owner_.callbacks.call("of a request", done, std::move(replies));
  };
  owner_.enqueue({{}, std::move(call), bytes});
}

void Messenger::receive(Batch&& batch) {
  if (batch.destination != everyone && owner_.requests.next_deadline()) take_replies(batch);
  if (!batch.body.empty()) owner_.enqueue({std::move(batch)});
}

/// Replies are matched here, so that a caller who waits for one depends on no callback.
void Messenger::take_replies(Batch& batch) {
  const MemberId from = batch.remote ? batch.remote->id : batch.origin;
  std::string_view rest = batch.body.view();
  for (Record record; record.read(rest);) {
    if (!record.responds()) continue;
    const Bytes whole = batch.body;
    const std::size_t end = whole.size() - rest.size();
    batch.body = whole.slice(0, end - record.size());
    if (!batch.body.empty()) owner_.enqueue({batch});
    if (record.kind == Record::Kind::reply) {
      owner_.requests.answer(record.request, from, record.data);
    } else if (record.request == Record::every_request) {
      owner_.requests.decline_all(from);
    } else {
      owner_.requests.decline(record.request, from);
    }
    batch.body = whole.slice(end);
  }
}

void Messenger::watch_deadline(TimePoint deadline) {
  const std::lock_guard lock(timer_mutex_);
  if (deadline >= timer_due_) return;
  timer_due_ = deadline;
  owner_.loop.post(owner_.guard([this] { expire_requests(); }));
}

void Messenger::stop_timer() {
  if (timer_ != TimerId{}) owner_.loop.cancel_timer(std::exchange(timer_, {}));
}

void Messenger::expire_requests() {
  Loop& loop = owner_.loop;
  owner_.requests.expire(loop.now());
  stop_timer();
  const std::lock_guard lock(timer_mutex_);
  const auto next = owner_.requests.next_deadline();
  timer_due_ = next.value_or(TimePoint::max());
  if (next)
    timer_ = loop.start_timer(*next - loop.now(), owner_.guard([this] { expire_requests(); }));
}

}  // namespace covey
