#include "covey/node.h"

#include "covey/http.h"
#include "mailbox.h"

namespace covey::python {
namespace {

struct ServedNode {
  explicit ServedNode(NodeOptions options) : node(std::move(options)) {}

  Node node;
  std::optional<HttpApi> api;
};

using NodeHandle = Handle<ServedNode>;
using Calls = std::shared_ptr<Mailbox>;

template <typename Time>
double epoch_seconds(Time time) {
  return seconds(time.time_since_epoch());
}

Service python_step(const Calls& calls, const std::string& service) {
  return [calls, service](const StepContext& context) {
    const auto arguments = [service, step = context, node = std::string(context.node),
                            process = std::string(context.process),
                            name = std::string(context.step), error = std::string(context.error),
                            attributes = *context.attributes] {
      return py::make_tuple(str(service), step.instance, str(node), str(process), str(name),
                            step.position, step.attempt, str(error), bytes(step.document.view()),
                            attributes);
    };
    Answer next = calls->call("step", arguments, [&] { return context.cancelled(); });
    // The answer has each attribute's name and value, and then the next document if there is one.
    context.attributes->clear();
    for (std::size_t i = 0; i + 1 < next.size(); i += 2)
      (*context.attributes)[next[i]] = next[i + 1];
    return next.size() % 2 == 0 ? context.document : Bytes(std::move(next.back()));
  };
}

py::object job_of(const Job& job) {
  return Record("Job")(str(job.key), bytes(job.data), job.attempt);
}

Answer call_agent(Mailbox& calls, const char* name, const Criteria& criteria, const Maker& rest) {
  const auto arguments = [criteria, rest] {
    return py::make_tuple(str(criteria.id), str(criteria.node), dict_of(criteria.parameters, str),
                          rest());
  };
  return calls.call(name, arguments, [&] { return criteria.cancelled(); });
}

Agent python_agent(const Calls& calls, bool gets, bool executes, bool batches, bool only_reads) {
  Agent agent{.get_jobs_only_reads = only_reads};
  const auto get = [calls](const Criteria& criteria, std::string_view last_key, std::size_t limit) {
    Answer fields = call_agent(*calls, "get_jobs", criteria, [key = std::string(last_key), limit] {
      return py::make_tuple(str(key), limit);
    });
    std::vector<Job> jobs;
    for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
      jobs.push_back({std::move(fields[i]), std::move(fields[i + 1])});
    }
    return jobs;
  };
  const auto execute = [calls](const Criteria& criteria, std::span<const Job> jobs) {
    call_agent(*calls, "execute", criteria,
               [copy = std::vector(jobs.begin(), jobs.end())] { return tuple_of(copy, job_of); });
  };
  if (gets) agent.get_jobs = get;
  if (batches) agent.execute_jobs = execute;
  if (executes) {
    agent.execute_job = [execute](const Criteria& criteria, const Job& job) {
      execute(criteria, {&job, 1});
    };
  }
  return agent;
}

NodeHandle open_node(const std::vector<Text>& config, const std::map<Text, Text>& settings,
                     const std::vector<Text>& steps,
                     const std::map<Text, std::array<bool, 4>>& agents, bool http,
                     const MailboxHandle& calls, const MailboxHandle& log) {
  NodeOptions options{{config.begin(), config.end()}, map_of(settings), {}, log->log_sink()};
  for (const Text& name : steps) {
    options.extensions.services[name] = python_step(calls.shared(), name);
  }
  for (const auto& [id, has] : agents) {
    options.extensions.agents[id] = python_agent(calls.shared(), has[0], has[1], has[2], has[3]);
  }
  return NodeHandle(without_gil([&] {
    auto served = std::make_shared<ServedNode>(std::move(options));
    if (http) served->api.emplace(served->node);
    return served;
  }));
}

StepValues attributes_of(const std::map<Text, Text>& given) {
  return {given.begin(), given.end()};
}

InstanceFilter filter_of(const py::object& given) {
  const auto text = [&](const char* name) -> std::optional<std::string> {
    return given.attr(name).cast<std::optional<Text>>();
  };
  InstanceFilter filter{.process = text("process"),
                        .key = text("key"),
                        .node = text("node"),
                        .label = text("label"),
                        .order_key = text("order_key")};
  filter.attributes = attributes_of(given.attr("attributes").cast<std::map<Text, Text>>());
  filter.ids = given.attr("ids").cast<std::vector<InstanceId>>();
  for (const Text& name : given.attr("states").cast<std::vector<Text>>()) {
    const auto state = parse_instance_state(name);
    if (!state) throw ConfigError("there is no state named " + name);
    filter.states.push_back(*state);
  }
  return filter;
}

py::object instance_of(const Instance& it) {
  return Record("Instance")(it.id, str(it.process), str(it.key), str(it.label),
                            str(to_string(it.state)), str(it.node), it.queue, it.step,
                            str(it.step_name), str(it.error), epoch_seconds(it.submitted),
                            epoch_seconds(it.updated), it.version, str(it.waits_because),
                            str(it.order_key), it.attributes);
}

using NodeClass = py::class_<NodeHandle>;
using Served = const NodeHandle&;

void bind_submission(NodeClass& node) {
  using Fields = std::tuple<Text, Text, Text, Text, bool, Text, std::map<Text, Text>, double>;
  node.def("submit", [](Served self, std::vector<Fields> given, double patience) {
    std::vector<Submission> all;
    all.reserve(given.size());
    const WallTime now =
        std::chrono::ceil<std::chrono::milliseconds>(std::chrono::system_clock::now());
    for (auto& [process, document, key, label, run_if_changed, order_key, attributes, delay] :
         given) {
      all.push_back({process, Bytes(std::move(document)), key, label, run_if_changed, order_key,
                     attributes_of(attributes)});
      if (delay > 0)
        all.back().not_before = now + std::chrono::ceil<std::chrono::milliseconds>(duration(delay));
    }
    const auto receipts =
        without_gil([&] { return self->node.submit(std::move(all), duration(patience)); });
    return tuple_of(receipts, [](const Receipt& it) {
      const py::object purged = it.purged ? str(to_string(*it.purged)) : py::none();
      return Record("Receipt")(it.id, it.duplicate, purged, str(it.warning));
    });
  });
  node.def("signal", [](Served self, const Text& key, Text data) {
    return without_gil([&] { return self->node.controls().signal(key, Bytes(std::move(data))); });
  });
  node.def("wait", [](Served self, const std::vector<InstanceId>& ids, double timeout) {
    return tuple_of(without_gil([&] { return self->node.wait(ids, duration(timeout)); }),
                    instance_of);
  });
  node.def("document", [](Served self, InstanceId id, bool original) {
    const auto found =
        without_gil([&] { return original ? self->node.original(id) : self->node.document(id); });
    return found ? bytes(found->view()) : py::none();
  });
}

void bind_instances(NodeClass& node) {
  node.def("list", [](Served self, const py::object& which, InstanceId after, std::size_t limit) {
    const InstanceFilter filter = filter_of(which);
    return tuple_of(without_gil([&] { return self->node.list(filter, {after, limit}); }),
                    instance_of);
  });
  node.def("count", [](Served self, const py::object& which) {
    const InstanceFilter filter = filter_of(which);
    py::dict counts;
    for (const auto& [state, count] : without_gil([&] { return self->node.count(filter); })) {
      counts[str(to_string(state))] = count;
    }
    return counts;
  });
  node.def("history", [](Served self, InstanceId id) {
    return tuple_of(without_gil([&] { return self->node.history(id); }), [](const auto& it) {
      return Record("InstanceEvent")(epoch_seconds(it.time), str(it.node), str(it.step),
                                     str(it.outcome), seconds(it.took), str(it.detail));
    });
  });
  for (const auto& [name, method] : {std::pair("resume", &Node::resume),
                                     {"restart", &Node::restart},
                                     {"skip", &Node::skip},
                                     {"terminate", &Node::terminate}}) {
    node.def(name, [action = method](Served self, const py::object& which) {
      const InstanceFilter filter = filter_of(which);
      return without_gil([&] { return (self->node.*action)(filter); });
    });
  }
}

void bind_agents(NodeClass& node) {
  const py::call_guard<WithoutGil> waits;
  node.def("agent_status", [](Served self, const Text& id) {
    const AgentStatus it = self->node.agents().status(id);
    return Record("AgentStatus")(str(it.id), str(it.state), str(it.holder), str(it.error),
                                 it.passes, it.served, it.faulted, it.done, it.pending, it.failed,
                                 it.dead_letters, it.rate, str(it.last_key));
  });
  node.def(
      "trigger", [](Served self, const Text& id) { return self->node.agents().trigger(id); },
      waits);
  node.def(
      "set_paused",
      [](Served self, const Text& id, bool paused) { self->node.agents().set_paused(id, paused); },
      waits);
  node.def("dead_letters", [](Served self, const Text& id, const Text& after, std::size_t limit) {
    const auto letters =
        without_gil([&] { return self->node.agents().dead_letters(id, after, limit); });
    return tuple_of(letters, [](const DeadLetter& it) {
      return Record("DeadLetter")(job_of(it.job), str(it.error), str(it.node),
                                  epoch_seconds(it.time));
    });
  });
  for (const auto& [name, method] :
       {std::pair("replay", &Agents::replay), {"dismiss", &Agents::dismiss}}) {
    node.def(
        name,
        [action = method](Served self, const Text& id, const std::vector<Text>& keys) {
          return (self->node.agents().*action)(id, {keys.begin(), keys.end()});
        },
        waits);
  }
}

py::object status_of_cluster(const ClusterStatus& status) {
  const auto node = [](const NodeStatus& it) {
    return Record("NodeStatus")(str(it.name), str(it.site), str(to_string(it.state)),
                                str(it.reason), it.threads, it.completed);
  };
  return Record("ClusterStatus")(str(status.store), tuple_of(status.nodes, node),
                                 tuple_of(status.warnings, str), dict_of(status.counters, as_is));
}

}  // namespace

void bind_node(py::module_& module) {
  const py::call_guard<WithoutGil> waits;
  NodeClass node(module, "Node");
  node.def(py::init(&open_node));
  node.def("name", [](Served self) { return str(self->node.name()); });
  node.def("url", [](Served self) { return self->api ? str(self->api->url()) : py::none(); });
  node.def("close_api", [](Served self) { self->api.reset(); }, waits);
  node.def("start", [](Served self) { self->node.start(); }, waits);
  node.def("drain", [](Served self) { self->node.drain(); }, waits);
  node.def("stop", [](Served self) { self->node.stop(); }, waits);
  node.def("ready", [](Served self) { return self->node.ready(); }, waits);
  node.def(
      "wait_stopped",
      [](Served self, double timeout) { return self->node.wait_stopped(duration(timeout)); },
      waits);
  node.def("status", [](Served self) {
    return status_of_cluster(without_gil([&] { return self->node.status(); }));
  });
  node.def("settings", [](Served self) {
    return dict_of(without_gil([&] { return self->node.settings(); }), str);
  });
  node.def("reload", [](Served self) {
    return tuple_of(without_gil([&] { return self->node.reload(); }), str);
  });
  bind_submission(node);
  bind_instances(node);
  bind_agents(node);
}

}  // namespace covey::python
