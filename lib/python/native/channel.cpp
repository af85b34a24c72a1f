#include "covey/fork.h"
#include "covey/state_machine.h"
#include "mailbox.h"

namespace covey::python {
namespace {

using Box = std::shared_ptr<Mailbox>;
using ChannelHandle = Handle<Channel>;

Maker data_argument(std::string_view data) {
  return [copy = std::string(data)] { return py::make_tuple(bytes(copy)); };
}

py::object no_arguments() {
  return py::tuple();
}

class PythonMachine final : public StateMachine {
 public:
  PythonMachine(std::string name, Box calls) : name_(std::move(name)), calls_(std::move(calls)) {}

  std::string name() const override { return name_; }
  std::string apply(std::string_view command) override {
    return calls_->call("apply", data_argument(command)).at(0);
  }
  std::string query(std::string_view question) const override {
    return calls_->call("query", data_argument(question)).at(0);
  }
  std::string snapshot() const override { return calls_->call("snapshot", no_arguments).at(0); }
  void restore(std::string_view snapshot) override {
    calls_->call("restore", data_argument(snapshot));
  }

 private:
  const std::string name_;
  const Box calls_;
};

template <typename Options>
void post_messages(Options& options, const Box& box) {
  options.on_message = [box](const Message& message) { box->post(message); };
  options.on_view = [box](const View& view) {
    box->post([view] { return view_of(view); }, view.members.size() * sizeof(Member));
  };
  // The log has the other errors.
  options.on_error = [box](const ErrorReport& error) {
    if (error.fatal) box->fail(error.text);
  };
}

void post_group_events(ChannelOptions& options, const Box& box) {
  options.on_suspicion = [box](const Member& member, bool suspected) {
    box->post([member, suspected] { return Record("Suspicion")(member_of(member), suspected); });
  };
  options.on_sites = [box](const std::vector<std::string>& sites) {
    box->post([sites] { return Record("Sites")(tuple_of(sites, str)); });
  };
  options.on_site_loss = [box](const std::string& site) {
    box->post([site] { return Record("SiteLoss")(str(site)); });
  };
  options.on_elected = [box](std::uint64_t term) {
    box->post([term] { return Record("Elected")(term); });
  };
  options.on_deposed = [box] { box->post([] { return Record("Deposed")(); }); };
}

py::object candidate_of(const StateCandidate& candidate) {
  return Record("StateCandidate")(tuple_of(candidate.members, member_of), bytes(candidate.summary),
                                  candidate.had_leader, candidate.history);
}

/// The calls travel among the events, so Python runs each after the messages that came before it.
void call_for_state(ChannelOptions& options, const Box& box, bool summarizes, bool chooses) {
  options.get_state = [box] {
    box->call("open", no_arguments);
    return [box] { return box->call("read", no_arguments).at(0); };
  };
  options.on_state = [box](const StatePiece& piece) {
    box->call("write", [data = std::string(piece.data), first = piece.first, last = piece.last] {
      return py::make_tuple(Record("StatePiece")(bytes(data), first, last));
    });
  };
  options.on_state_lost = [box] { box->call("lose", no_arguments); };
  if (summarizes) {
    options.summarize_state = [box] { return box->call("summarize", no_arguments).at(0); };
  }
  if (!chooses) return;
  options.choose_state = [box](const std::vector<StateCandidate>& candidates) {
    const auto arguments = [candidates] {
      return py::make_tuple(tuple_of(candidates, candidate_of));
    };
    return std::stoul(box->call("choose", arguments).at(0));
  };
}

Endpoint endpoint_of(const Text& host, int port) {
  const auto endpoint = Endpoint::parse(host, port);
  if (endpoint && port > 0 && port <= UINT16_MAX) return *endpoint;
  throw ConfigError("a peer needs an IP address and a port, not " + host + " and " +
                    std::to_string(port));
}

ChannelHandle open_channel(const py::kwargs& given) {
  const auto flag = [&](const char* name) { return bool(py::bool_(given[name])); };
  const auto text = [&](const char* name) { return given[name].cast<Text>(); };
  const auto texts = [&](const char* name) { return given[name].cast<std::map<Text, Text>>(); };
  const auto box = [&](const char* name) { return given[name].cast<MailboxHandle&>().shared(); };
  ChannelOptions options{.stack = text("stack"),
                         .cluster = text("cluster"),
                         .name = text("name"),
                         .metadata = map_of<Metadata>(texts("metadata")),
                         .variables = map_of(texts("variables")),
                         .log = box("log")->log_sink(),
                         .quorum = given["quorum"].cast<std::size_t>(),
                         .linger = duration(py::float_(given["linger"])),
                         .join_only = flag("join_only"),
                         .observer = flag("observer"),
                         .eligible = flag("eligible")};
  for (const auto& [host, port] : given["peers"].cast<std::vector<std::pair<Text, int>>>()) {
    options.peers.push_back(endpoint_of(host, port));
  }
  post_messages(options, box("events"));
  post_group_events(options, box("events"));
  if (flag("state")) call_for_state(options, box("events"), flag("summarizes"), flag("chooses"));
  if (flag("machine")) {
    options.state_machine = std::make_shared<PythonMachine>(text("machine_name"), box("machine"));
  }
  return ChannelHandle(without_gil([&] { return std::make_shared<Channel>(std::move(options)); }));
}

/// None for `ok`, and otherwise the name.
py::object status_of(Status status) {
  return status == Status::ok ? py::none() : str(to_string(status));
}

/// No member stands for the whole group.
Address address_of(std::optional<std::uint64_t> member, const Text& site) {
  return member ? Address(MemberId{*member}, site) : Address(everyone);
}

py::object replies_of(const Replies& result) {
  const auto reply = [](const Reply& one) {
    return py::make_tuple(number(one.from), bytes(one.data));
  };
  return py::make_tuple(status_of(result.status), tuple_of(result.replies, reply),
                        tuple_of(result.departed, number), tuple_of(result.silent, number));
}

/// What a channel and a fork have in common.
template <typename Port>
py::class_<Handle<Port>> bind_port(py::module_& module, const char* name) {
  using Self = const Handle<Port>&;
  py::class_<Handle<Port>> port(module, name);
  port.def("close", [](Self self) { without_gil([&] { self->close(); }); });
  port.def("view", [](Self self, std::uint64_t known) {
    const auto view = self->view();
    return !view || view->id.number == known ? py::none() : view_of(*view);
  });
  port.def("send", [](Self self, std::optional<std::uint64_t> member, const Text& site,
                      const Text& data, bool unreliable, bool no_loopback, bool this_site_only,
                      double timeout, py::handle reader) {
    const SendOptions options{duration(timeout), unreliable, no_loopback, this_site_only};
    const auto send = [&] { return self->send(address_of(member, site), data, options); };
    // Giving the GIL away would cost more than a send that does not wait.
    if (timeout <= 0 && reader.is_none()) return status_of(send());
    const Box box = reader.is_none() ? nullptr : reader.cast<MailboxHandle&>().shared();
    return status_of(without_gil([&] {
      const auto status = box ? box->send_in_callback(send) : std::nullopt;
      return status && status != Status::full ? *status : send();
    }));
  });
  port.def("reply", [](Self self, std::uint64_t member, std::uint64_t request, const Text& site,
                       const Text& fork, const Text& data) {
    return status_of(self->reply({MemberId{member}, request, site, fork}, data));
  });
  port.def("request",
           [](Self self, std::uint64_t member, const Text& site, const Text& data, double timeout) {
             const Reply reply = without_gil(
                 [&] { return self->request(address_of(member, site), data, duration(timeout)); });
             return py::make_tuple(status_of(reply.status), bytes(reply.data));
           });
  port.def("request_group",
           [](Self self, const Text& data, int await, bool no_loopback, double timeout) {
             const GroupRequest options{static_cast<Await>(await), duration(timeout), no_loopback};
             return replies_of(without_gil([&] { return self->request_group(data, options); }));
           });
  return port;
}

/// A leader asks for its term before each event, and pybind11's dispatch would double that cost.
py::object term_function(const ChannelHandle& channel) {
  const auto term = [](PyObject* capsule, PyObject* /*arguments*/) {
    const auto& self = *static_cast<ChannelHandle*>(PyCapsule_GetPointer(capsule, nullptr));
    return PyLong_FromUnsignedLongLong(self.inherited() ? 0 : self->leadership().term);
  };
  static PyMethodDef method{"term", term, METH_NOARGS, nullptr};
  const py::capsule capsule(new ChannelHandle(channel.shared()),
                            [](void* handle) { delete static_cast<ChannelHandle*>(handle); });
  return py::reinterpret_steal<py::object>(PyCFunction_New(&method, capsule.ptr()));
}

void bind_roles(py::class_<ChannelHandle>& channel) {
  using Self = const ChannelHandle&;
  channel.def("term_function", term_function);
  channel.def("leader", [](Self self) { return number(self->leadership().leader); });
  channel.def("declare_missing_dead", [](Self self) { self->declare_missing_dead(); });
  channel.def("resign",
              [](Self self) { return status_of(without_gil([&] { return self->resign(); })); });
  channel.def("set_eligible", [](Self self, bool eligible) {
    return status_of(without_gil([&] { return self->set_eligible(eligible); }));
  });
  channel.def("set_metadata", [](Self self, const std::map<Text, Text>& metadata) {
    return status_of(without_gil([&] { return self->set_metadata(map_of<Metadata>(metadata)); }));
  });
}

void bind_sites(py::class_<ChannelHandle>& channel) {
  using Self = const ChannelHandle&;
  channel.def("set_site_offline", [](Self self, const Text& site, bool offline) {
    return status_of(offline ? self->take_site_offline(site) : self->bring_site_online(site));
  });
  channel.def("push_state", [](Self self, const Text& site, double timeout) {
    without_gil([&] { self->push_state(site, duration(timeout)); });
  });
  channel.def("offline_sites", [](Self self) { return tuple_of(self->offline_sites(), str); });
}

}  // namespace

void bind_channel(py::module_& module) {
  using Self = const ChannelHandle&;
  auto channel = bind_port<Channel>(module, "Channel");
  channel.def(py::init(&open_channel));
  channel.def("connect", [](Self self, double timeout) {
    without_gil([&] { self->connect(duration(timeout)); });
  });
  channel.def("member", [](Self self) { return member_of(self->self()); });
  channel.def("undelivered_bytes", [](Self self) { return self->undelivered_bytes(); });
  channel.def("check", [](Self self) {
    if (const auto failure = self->failure()) std::rethrow_exception(failure);
  });
  channel.def("counters", [](Self self) {
    return dict_of(without_gil([&] { return self->counters(); }), as_is);
  });
  channel.def("introduce", [](Self self, const Text& host, int port) {
    self->introduce(endpoint_of(host, port));
  });
  channel.def("has_state", [](Self self) { return self->await_state({}) == Status::ok; });
  channel.def("metrics",
              [](Self self) { return str(without_gil([&] { return self->metrics(); })); });
  bind_roles(channel);
  bind_sites(channel);

  bind_port<Fork>(module, "Fork")
      .def(py::init([](Self main, const Text& name, const MailboxHandle& events) {
        ForkOptions options{.name = name};
        post_messages(options, events.shared());
        return Handle<Fork>(std::make_shared<Fork>(*main, std::move(options)));
      }));
}

}  // namespace covey::python
