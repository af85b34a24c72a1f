#include "covey/fork.h"

#include "channel/fork_engine.h"

// The constructor is in channel.cpp, which alone knows what a channel holds.
namespace covey {

Fork::~Fork() {
  engine_->close();
}

void Fork::close() {
  engine_->close();
}

std::shared_ptr<const View> Fork::view() const {
  return engine_->view();
}

Status Fork::multicast(std::string_view data, const SendOptions& options) {
  return send(everyone, data, options);
}

Status Fork::send(const Address& to, std::string_view data, const SendOptions& options) {
  return engine_->messenger().send(to, data, options);
}

Status Fork::try_send(const Address& to, std::string_view data) {
  return engine_->messenger().try_send(to, data);
}

Reply Fork::request(const Address& to, std::string_view data, Duration timeout) {
  return engine_->messenger().request(to, data, timeout);
}

Status Fork::request(const Address& to, std::string_view data, Duration timeout,
                     std::function<void(Reply)> done) {
  return engine_->messenger().request(to, data, timeout, std::move(done));
}

Replies Fork::request_group(std::string_view data, const GroupRequest& options) {
  return engine_->messenger().request_group(data, options);
}

Status Fork::request_group(std::string_view data, const GroupRequest& options,
                           std::function<void(Replies)> done) {
  return engine_->messenger().request_group(data, options, std::move(done));
}

Status Fork::reply(const ReplyTo& to, std::string_view data) {
  return engine_->messenger().reply(to, data);
}

Status Fork::poll(Duration timeout) {
  // A callback may destroy the fork before this returns.
  return std::shared_ptr(engine_)->messenger().poll(timeout);
}

int Fork::descriptor() const {
  return engine_->descriptor();
}

}  // namespace covey
