#include "covey/coordination.h"

#include "mailbox.h"

namespace covey::python {
namespace {

using Group = Handle<Coordination>;

/// A lock from before it is asked for, so that `unlock` can end the wait as well as the hold.
class LockRequest {
 public:
  /// Returns the token, or zero.
  std::uint64_t acquire(const Coordination& group, std::string_view name, Duration wait,
                        LockOptions options) {
    const std::lock_guard acquiring(acquiring_);
    if (stop_.stop_requested()) return 0;
    options.stop = stop_.get_token();
    lock_ = group.try_lock(name, wait, std::move(options));
    return lock_ ? lock_->token() : 0;
  }

  void unlock() {
    stop_.request_stop();
    const std::lock_guard acquiring(acquiring_);
    if (lock_) lock_->unlock();
  }

  /// Requires that `acquire` has returned a token.
  const Lock& lock() const { return lock_.value(); }

 private:
  std::stop_source stop_;
  std::mutex acquiring_;
  std::optional<Lock> lock_;
};

py::object optional_bytes(const std::optional<std::string>& data) {
  return data ? bytes(*data) : py::none();
}

void bind_locks(py::module_& module) {
  using Request = Handle<LockRequest>;
  py::class_<Request>(module, "Lock")
      .def(py::init([] { return Request(std::make_shared<LockRequest>()); }))
      .def("acquire",
           [](const Request& self, const Group& group, const Text& name, double wait, double lease,
              const Text& value) {
             return without_gil([&] {
               return self->acquire(*group, name, duration(wait), {duration(lease), value});
             });
           })
      .def("valid_until",
           [](const Request& self) {
             return seconds(self->lock().valid_until().time_since_epoch());
           })
      .def("await_loss",
           [](const Request& self, double timeout) {
             return without_gil([&] { return self->lock().await_loss(duration(timeout)); });
           })
      .def("unlock", [](const Request& self) { without_gil([&] { self->unlock(); }); });

  using Candidacy = Handle<Election>;
  py::class_<Candidacy>(module, "Election")
      .def(py::init([](const Group& group, const Text& name, double lease, const Text& value,
                       const MailboxHandle& events) {
        // These callbacks must not wait. The reader compares tokens, so it needs only the latest.
        const auto elected = [box = events.shared()](std::uint64_t token) {
          box->replace([token] { return Record("Elected")(token); });
        };
        const auto deposed = [box = events.shared()] {
          box->replace([] { return Record("Deposed")(); });
        };
        return Candidacy(std::make_shared<Election>(
            group->campaign(name, {duration(lease), value, elected, deposed})));
      }))
      .def("token", [](const Candidacy& self) { return self->token(); })
      .def("resign", [](const Candidacy& self) { without_gil([&] { self->resign(); }); });
}

void post_update(Mailbox& events, const MapUpdate& update) {
  std::size_t size = 0;
  for (const MapChange& change : update.changes) {
    size += sizeof change + change.key.size() + (change.value ? change.value->size() : 0);
  }
  const auto change_of = [](const MapChange& change) {
    return Record("MapChange")(str(change.key), optional_bytes(change.value), change.revision);
  };
  events.post(
      [=] { return Record("MapUpdate")(update.reset, tuple_of(update.changes, change_of)); }, size);
}

void bind_data(py::class_<Group>& group) {
  using Self = const Group&;
  using Maybe = const std::optional<Text>&;
  const py::call_guard<WithoutGil> waits;
  group.def(
      "add", [](Self self, const Text& name, std::int64_t by) { return self->add(name, by); },
      waits);
  group.def("count", [](Self self, const Text& name) { return self->count(name); }, waits);
  group.def(
      "compare_and_set",
      [](Self self, const Text& name, std::int64_t expected, std::int64_t value) {
        return self->compare_and_set(name, expected, value);
      },
      waits);
  group.def(
      "put", [](Self self, const Text& key, const Text& value) { self->put(key, value); }, waits);
  group.def("get", [](Self self, const Text& key) {
    return optional_bytes(without_gil([&] { return self->get(key); }));
  });
  group.def("remove", [](Self self, const Text& key) { return self->remove(key); }, waits);
  group.def(
      "compare_and_swap",
      [](Self self, const Text& key, Maybe expected, Maybe value) {
        return self->compare_and_swap(key, expected, value);
      },
      waits);
  group.def("list", [](Self self, const Text& prefix) {
    return dict_of(without_gil([&] { return self->list(prefix); }), bytes);
  });
  group.def("execute", [](Self self, const Text& command) {
    return bytes(without_gil([&] { return self->execute(command); }));
  });
  group.def("query", [](Self self, const Text& question) {
    return bytes(without_gil([&] { return self->query(question); }));
  });
}

}  // namespace

void bind_coordination(py::module_& module) {
  using Self = const Group&;
  const py::call_guard<WithoutGil> waits;
  py::class_<Group> group(module, "Coordination");
  group.def(py::init([](const Handle<Channel>& channel, double timeout) {
    return Group(std::make_shared<Coordination>(*channel, duration(timeout)));
  }));
  group.def("holder", [](Self self, const Text& name) -> py::object {
    const auto holder = without_gil([&] { return self->holder(name); });
    if (!holder) return py::none();
    return Record("Holder")(number(holder->member), str(holder->name), bytes(holder->value),
                            holder->token);
  });
  group.def("voters", [](Self self) {
    return tuple_of(without_gil([&] { return self->voters(); }), [](const Voter& voter) {
      return Record("Voter")(str(voter.name), voter.admitted, voter.present, voter.leader);
    });
  });
  group.def("add_voter", [](Self self, const Text& name) { self->add_voter(name); }, waits);
  group.def("remove_voter", [](Self self, const Text& name) { self->remove_voter(name); }, waits);
  bind_data(group);
  bind_locks(module);

  py::class_<Handle<Watch>>(module, "Watch")
      .def(py::init([](Self self, const Text& prefix, const MailboxHandle& events) {
        const auto post = [box = events.shared()](const MapUpdate& update) {
          post_update(*box, update);
        };
        return Handle<Watch>(
            without_gil([&] { return std::make_shared<Watch>(self->watch(prefix, post)); }));
      }))
      .def("cancel", [](const Handle<Watch>& self) { self->cancel(); }, waits);
}

}  // namespace covey::python
