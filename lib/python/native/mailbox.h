#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "bridge.h"

namespace covey::python {

/// Makes a Python object, later and with the GIL, from the C++ values that it has captured.
using Maker = std::function<py::object()>;
/// What a Python function returned.
using Answer = std::vector<std::string>;

/// Carries events and calls from Covey's threads to Python. It is bounded: a full one holds up the
/// callback that posts to it, and so in the end the senders. Thread-safe.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  /// A call of a Python function, for which one of Covey's threads waits. The mailbox's mutex
  /// guards it.
  struct Call {
    std::shared_ptr<Mailbox> mailbox;
    std::function<bool()> cancelled;
    bool ended = false;
    Answer answer;
    std::optional<std::string> failure;
  };

  Mailbox();
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  // For Covey's threads. After the end, what they post is dropped.
  /// These two wait for room.
  void post(Maker event, std::size_t bytes = 0);
  void post(const Message& message);
  /// Never waits, and drops what has not been taken.
  void replace(Maker event);
  /// The sink never waits. It drops lines while there is no room, and later says how many.
  LogSink log_sink();
  /// Waits until Python has run the function that it knows by `name`. Throws if that raised, or if
  /// the mailbox has ended and the call, where it can be, is cancelled.
  Answer call(const char* name, Maker arguments, std::function<bool()> cancelled = {});
  /// Ends it. Python gets what was posted, and then `Failed`.
  void fail(const std::string& cause);

  // For Python's threads.
  /// Readable while `take` would give or raise something.
  int descriptor() const { return descriptor_; }
  /// Needs the GIL. Gives all that was posted. If that is nothing, it raises after the end.
  py::list take();
  bool full();
  void finish(Call& call, Answer answer, std::optional<std::string> failure);
  bool cancelled(const Call& call);
  /// Runs `send` in the callback that is waiting for this mailbox, and gives none if none is.
  /// Only a callback may overdraw the window, which a reader must: its own messages cannot leave
  /// while it is behind.
  std::optional<Status> send_in_callback(const std::function<Status()>& send);
  /// Has `other` fail when this one does.
  void lead(const std::shared_ptr<Mailbox>& other);
  /// Ends it, and drops what was posted.
  void close();

 private:
  /// Messages that differ only in their data.
  struct Run {
    Member from;
    bool multicast;
    ReplyTo reply_to;
    ViewId sent_in;
    std::string data;
    std::vector<std::size_t> sizes;
  };
  struct Item {
    Maker event;
    std::unique_ptr<Run> run;
  };
  using Lock = std::unique_lock<std::mutex>;

  static void append_messages(const Run& run, py::list& events);
  bool await_room(Lock& lock);
  void wait_in_callback(Lock& lock, const std::function<bool()>& done);
  void add(Item item, std::size_t bytes);
  void show_readiness();

  const int descriptor_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Item> items_;
  std::size_t bytes_ = 0;
  bool readable_ = false;
  bool ended_ = false;
  std::optional<std::string> failure_;
  std::size_t dropped_lines_ = 0;
  int waiting_callbacks_ = 0;
  std::function<void()> errand_;
  std::vector<std::weak_ptr<Mailbox>> followers_;
};

using MailboxHandle = Handle<Mailbox>;

}  // namespace covey::python
