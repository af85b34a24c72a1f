#include "mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <system_error>

namespace covey::python {
namespace {

constexpr std::size_t capacity = std::size_t{256} << 10;
/// About what Python needs for an event beside its data.
constexpr std::size_t event_bytes = 128;
/// Nothing announces that a step was cancelled, so a waiting call looks this often.
constexpr Duration cancel_check = std::chrono::milliseconds(100);

Maker log_line(LogLevel level, std::string text) {
  return [level, line = std::move(text)] {
    return py::make_tuple(static_cast<int>(level), str(line));
  };
}

}  // namespace

Mailbox::Mailbox() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ >= 0) return;
  throw Error("cannot make a descriptor: " + std::generic_category().message(errno));
}

Mailbox::~Mailbox() {
  ::close(descriptor_);
}

void Mailbox::show_readiness() {
  const bool readable = ended_ || !items_.empty();
  if (readable == std::exchange(readable_, readable)) return;
  eventfd_t count = 1;
  readable ? eventfd_write(descriptor_, count) : eventfd_read(descriptor_, &count);
}

void Mailbox::add(Item item, std::size_t bytes) {
  if (ended_) return;
  items_.push_back(std::move(item));
  bytes_ += event_bytes + bytes;
  show_readiness();
}

void Mailbox::wait_in_callback(Lock& lock, const std::function<bool()>& done) {
  ++waiting_callbacks_;
  while (errand_ || !done()) {
    errand_ ? std::exchange(errand_, {})() : void(changed_.wait_for(lock, cancel_check));
  }
  --waiting_callbacks_;
}

bool Mailbox::await_room(Lock& lock) {
  if (bytes_ >= capacity) wait_in_callback(lock, [&] { return ended_ || bytes_ < capacity; });
  return !ended_;
}

std::optional<Status> Mailbox::send_in_callback(const std::function<Status()>& send) {
  Lock lock(mutex_);
  if (waiting_callbacks_ == 0 || errand_) return {};
  std::optional<Status> status;
  errand_ = [&] {
    try {
      status = send();
    } catch (const std::bad_alloc&) {
      status = Status::full;
    }
    changed_.notify_all();
  };
  changed_.notify_all();
  changed_.wait(lock, [&] { return status.has_value(); });
  return status;
}

void Mailbox::post(Maker event, std::size_t bytes) {
  Lock lock(mutex_);
  if (await_room(lock)) add({std::move(event)}, bytes);
}

void Mailbox::post(const Message& message) {
  Lock lock(mutex_);
  if (!await_room(lock)) return;
  Run* run = items_.empty() ? nullptr : items_.back().run.get();
  if (run == nullptr || run->from.id != message.from.id || run->multicast != message.multicast ||
      run->sent_in != message.sent_in || run->reply_to || message.reply_to) {
    Run next{message.from, message.multicast, message.reply_to, message.sent_in};
    add({{}, std::make_unique<Run>(std::move(next))}, sizeof(Run));
    run = items_.back().run.get();
  }
  run->data += message.data;
  run->sizes.push_back(message.data.size());
  bytes_ += event_bytes + message.data.size();
}

void Mailbox::replace(Maker event) {
  const Lock lock(mutex_);
  items_.clear();
  bytes_ = 0;
  add({std::move(event)}, 0);
}

LogSink Mailbox::log_sink() {
  return [self = shared_from_this()](LogLevel level, std::string_view text) {
    const Lock lock(self->mutex_);
    if (self->bytes_ >= capacity) return void(++self->dropped_lines_);
    if (const std::size_t dropped = std::exchange(self->dropped_lines_, 0)) {
      const std::string note = " log lines were dropped, as the log was too slow";
      self->add({log_line(LogLevel::warning, std::to_string(dropped) + note)}, 0);
    }
    self->add({log_line(level, std::string(text))}, text.size());
  };
}

Answer Mailbox::call(const char* name, Maker arguments, std::function<bool()> cancelled) {
  const auto call = std::make_shared<Call>(Call{shared_from_this(), std::move(cancelled)});
  Lock lock(mutex_);
  add({[call, name, make = std::move(arguments)] {
        return Record("Call")(name, make(), py::cast(Handle<Call>(call)));
      }},
      0);
  wait_in_callback(
      lock, [&] { return call->ended || (ended_ && (!call->cancelled || call->cancelled())); });
  if (!std::exchange(call->ended, true)) throw Error("Python no longer answers, as it is closing");
  if (call->failure) throw Error(*call->failure);
  return std::move(call->answer);
}

void Mailbox::finish(Call& call, Answer answer, std::optional<std::string> failure) {
  const Lock lock(mutex_);
  if (std::exchange(call.ended, true)) return;
  call.answer = std::move(answer);
  call.failure = std::move(failure);
  changed_.notify_all();
}

bool Mailbox::cancelled(const Call& call) {
  const Lock lock(mutex_);
  return call.ended || (call.cancelled && call.cancelled());
}

void Mailbox::fail(const std::string& cause) {
  const Lock lock(mutex_);
  if (std::exchange(ended_, true)) return;
  failure_ = cause;
  show_readiness();
  changed_.notify_all();
  for (const auto& weak : followers_) {
    if (const auto follower = weak.lock()) follower->fail(cause);
  }
}

void Mailbox::lead(const std::shared_ptr<Mailbox>& other) {
  const Lock lock(mutex_);
  if (failure_) return other->fail(*failure_);
  std::erase_if(followers_, [](const auto& weak) { return weak.expired(); });
  followers_.push_back(other);
}

void Mailbox::close() {
  const Lock lock(mutex_);
  ended_ = true;
  failure_.reset();
  items_.clear();
  bytes_ = 0;
  show_readiness();
  changed_.notify_all();
}

bool Mailbox::full() {
  const Lock lock(mutex_);
  return bytes_ >= capacity;
}

void Mailbox::append_messages(const Run& run, py::list& events) {
  const Record message("Message");
  const py::object sender = member_of(run.from);
  const py::object multicast = py::bool_(run.multicast);
  const py::object sent_in = run.sent_in.number == 0 ? py::none() : view_id_of(run.sent_in);
  const ReplyTo& to = run.reply_to;
  const py::object reply_to =
      to ? Record("ReplyTo")(number(to.member), to.request, str(to.site), str(to.fork))
         : py::none();
  std::string_view rest = run.data;
  for (const std::size_t size : run.sizes) {
    const py::object made =
        message(sender, bytes(rest.substr(0, size)), multicast, reply_to, sent_in);
    PyObject_GC_UnTrack(made.ptr());  // It is in no cycle, so the collector need not visit it.
    events.append(made);
    rest.remove_prefix(size);
  }
}

py::list Mailbox::take() {
  std::vector<Item> taken;
  {
    const Lock lock(mutex_);
    if (items_.empty() && failure_) throw Raise("Failed", *failure_);
    if (items_.empty() && ended_)
      throw Raise("Closed", "there are no more events, as it is closed");
    taken.swap(items_);
    bytes_ = 0;
    show_readiness();
    changed_.notify_all();
  }
  py::list events;
  for (const Item& item : taken) {
    item.run ? append_messages(*item.run, events) : events.append(item.event());
  }
  return events;
}

void bind_mailbox(py::module_& module) {
  using Caller = Handle<Mailbox::Call>;
  py::class_<MailboxHandle>(module, "Mailbox")
      .def(py::init([] { return MailboxHandle(std::make_shared<Mailbox>()); }))
      .def("fileno", [](const MailboxHandle& self) { return self->descriptor(); })
      .def("full", [](const MailboxHandle& self) { return self->full(); })
      .def("close", [](const MailboxHandle& self) { self->close(); })
      .def("lead", [](const MailboxHandle& self,
                      const MailboxHandle& other) { self->lead(other.shared()); })
      // It fills a deque rather than return the events, which Ctrl-C could then lose.
      .def("take", [](const MailboxHandle& self, const py::object& into) {
        const py::list events = self->take();
        into.attr("extend")(events);
        return !events.empty();
      });
  py::class_<Caller>(module, "Caller")
      .def("cancelled", [](const Caller& self) { return self->mailbox->cancelled(*self); })
      .def("answer",
           [](const Caller& self, std::vector<Text> texts) {
             Answer answer(std::move_iterator(texts.begin()), std::move_iterator(texts.end()));
             self->mailbox->finish(*self, std::move(answer), {});
           })
      .def("fail",
           [](const Caller& self, const Text& text) { self->mailbox->finish(*self, {}, text); });
}

}  // namespace covey::python
