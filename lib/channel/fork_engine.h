#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "channel/engine.h"
#include "covey/fork.h"

namespace covey {

/// Is to a fork what `Engine` is to a channel, and runs on that engine's loop. Its handle, its
/// delivery thread and, while it is open, `Forks` share in owning it. It keeps the engine alive.
class ForkEngine : public std::enable_shared_from_this<ForkEngine> {
 public:
  /// Throws as the constructor of `Fork` does.
  static std::shared_ptr<ForkEngine> open(std::shared_ptr<Engine> engine, ForkOptions options);

  ForkEngine(std::shared_ptr<Engine> engine, ForkOptions options);
  ForkEngine(const ForkEngine&) = delete;
  ForkEngine& operator=(const ForkEngine&) = delete;
  ~ForkEngine();

  const std::string& name() const { return name_; }
  std::shared_ptr<const View> view() const { return engine_->view(); }
  Messenger& messenger() { return messenger_; }
  int descriptor() const { return inbox_.descriptor(); }
  /// Starts the delivery thread, if the fork has one.
  void start_delivery();
  /// Wakes all who wait, and starts no more callbacks.
  void begin_close();
  /// The same, and waits for a callback that is running.
  void close();

  // `Forks` calls these under its lock, from any thread.
  void start_in(const std::shared_ptr<const View>& view);
  void admit(const std::shared_ptr<const View>& view);
  void set_quorate(bool quorate) { requests_.set_quorum(engine_->options().quorum, quorate); }
  Outboxes& outboxes() { return outboxes_; }

  // It calls these on the loop thread.
  void announce(const std::shared_ptr<const View>& view);
  void deliver(Batch&& batch);
  /// After `begin_close`.
  void send_last_messages();
  void fail(const std::shared_ptr<const View>& view, const ErrorReport& cause);

 private:
  std::function<void()> guard(std::function<void()> action);
  void run_item(const Inbox::Item& item);
  void enqueue(Inbox::Item&& item);
  void report_pace();
  void flush(bool all = false);

  const std::shared_ptr<Engine> engine_;
  const std::string name_;
  const ChannelOptions options_;
  Inbox inbox_;
  Callbacks callbacks_;
  Outboxes outboxes_;
  Requests requests_;
  Messenger messenger_;
  std::mutex join_mutex_;
  std::thread delivery_thread_;

  // Only the loop uses these, once `Forks` has the fork.
  ViewId announced_;
  std::set<MemberId> senders_;   ///< The members whose requests may be waiting here.
  bool opened_in_view_ = false;  ///< It may have missed multicasts of the view `announced_`.
  bool paused_ = false;
  bool ended_ = false;  ///< FORK has been told, and may have another fork of this name by now.
};

}  // namespace covey
