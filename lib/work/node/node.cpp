#include "covey/node.h"

#include "node/node_impl.h"
#include "node/plugins/deployments.h"

namespace covey {
namespace {

TimePoint deadline_in(Duration timeout) {
  return Clock::now() + std::min<Duration>(timeout, std::chrono::years(100));
}

}  // namespace

Node::Node(NodeOptions options) {
  config::Settings keys = config::Settings::load(options.config, options.settings);
  impl_ = std::make_unique<Impl>(options, keys);
}

Node::~Node() = default;

node::AdminOptions Node::admin_options() const {
  node::AdminOptions options = impl_->configuration.admin;
  options.tokens = [this] { return impl_->tokens.current(); };
  options.can_change = node::LiveSettings::can_change;
  options.node_log = impl_->log;
  return options;
}

void Node::start() {
  impl_->start();
}

void Node::drain() {
  impl_->drain();
}

bool Node::wait_stopped(Duration timeout) {
  return impl_->wait_stopped(deadline_in(timeout));
}

void Node::stop() {
  impl_->stop();
}

const std::string& Node::name() const {
  return impl_->cluster.node();
}

bool Node::ready() const {
  return !impl_->loop.ended() && !impl_->submitter.failing() &&
         impl_->loop.with_scheduler([](scheduler::Scheduler& scheduler) {
           return scheduler.phase() == scheduler::Scheduler::Phase::open &&
                  scheduler.store_trouble().empty() && scheduler.obstacles().shortage().empty();
         });
}

ClusterStatus Node::status() const {
  return impl_->status();
}

bool Node::forget_node(const std::string& name) {
  return impl_->missing.forget(name);
}

ProcessGraph Node::graph(const std::string& process, std::int64_t version) {
  return impl_->versions.graph(process, version);
}

std::optional<ProcessGraph> Node::graph(InstanceId id) {
  return impl_->versions.graph(id);
}

void Node::override_process(const std::string& process, const ProcessOverride& values) {
  impl_->deployer.override_process(process, values);
}

ProcessOverride Node::process_override(const std::string& process) {
  return impl_->deployer.process_override(process);
}

std::map<std::string, std::string> Node::tuning(const std::string& node) {
  return impl_->steering.tuning(node);
}

std::vector<ProcessInfo> Node::processes() const {
  return impl_->versions.processes();
}

Deployed Node::deploy(const Deployment& deployment) {
  return impl_->deployer.deploy(deployment);
}

bool Node::undeploy(const std::string& process) {
  return impl_->deployer.undeploy(process);
}

std::optional<std::string> Node::process_data(InstanceId id) {
  return impl_->instances.process_data(id);
}

std::vector<ProcessVersion> Node::versions(const std::string& process) {
  return impl_->versions.list(process);
}

std::vector<std::string> Node::reload() {
  return impl_->reloader.reload();
}

Agents& Node::agents() {
  return impl_->agents;
}

Intakes& Node::intakes() {
  return impl_->sources.intakes();
}

Schedules& Node::schedules() {
  return impl_->sources.schedules();
}

Controls& Node::controls() {
  return impl_->controls;
}

std::map<std::string, std::string> Node::settings() const {
  return impl_->tuner.shown();
}

std::vector<Receipt> Node::submit(std::vector<Submission> submissions, Duration patience) {
  return impl_->submitter.submit(std::move(submissions), deadline_in(patience));
}

InstanceId Node::submit(const std::string& process, std::string document) {
  return submit({{process, Bytes(std::move(document))}}).front().id;
}

std::vector<Instance> Node::wait(const std::vector<InstanceId>& ids, Duration timeout) {
  return impl_->instances.wait(ids, deadline_in(timeout));
}

std::vector<Instance> Node::list(const InstanceFilter& filter, const InstancePage& page) {
  return impl_->instances.list(filter, page);
}

std::optional<Instance> Node::find(InstanceId id) {
  std::vector<Instance> found = list({.ids = {id}});
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::map<InstanceState, std::int64_t> Node::count(const InstanceFilter& filter) {
  return impl_->instances.count(filter);
}

std::int64_t Node::count_up_to(const InstanceFilter& filter, std::int64_t most) {
  return impl_->instances.count_up_to(filter, most);
}

std::vector<InstanceEvent> Node::history(InstanceId id) {
  return impl_->instances.history(id);
}

std::optional<Bytes> Node::document(InstanceId id) {
  return impl_->instances.document(id, &store::Instance::document);
}

std::optional<Bytes> Node::original(InstanceId id) {
  return impl_->instances.document(id, &store::Instance::original);
}

std::optional<Bytes> Node::input(InstanceId id, std::size_t event) {
  return impl_->instances.input(id, event);
}

bool Node::correct(InstanceId id, Bytes document) {
  return impl_->instances.correct(id, std::move(document));
}

std::size_t Node::skip(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::skip);
}

std::size_t Node::resume(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::resume);
}

std::size_t Node::restart(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::restart);
}

std::size_t Node::terminate(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::terminate);
}

std::size_t Node::move(const InstanceFilter& filter, const MoveTarget& target) {
  return impl_->instances.move(filter, target);
}

std::vector<Steered> Node::pause_queue(int queue, bool paused, const std::string& node,
                                       std::optional<Duration> time) {
  std::vector<Steered> outcomes =
      impl_->pauses.give(impl_->steering, {queue, paused ? node::pause_end(time) : 0}, node);
  // A shared store tells the others.
  if (node == all_nodes && !impl_->store.shared()) node::add_unreached(outcomes, status());
  return outcomes;
}

std::vector<Steered> Node::configure(const std::map<std::string, std::string>& settings,
                                     const std::string& node) {
  std::vector<Steered> outcomes = impl_->steering.give({settings}, node);
  if (node == all_nodes) node::add_unreached(outcomes, status());
  return outcomes;
}

DeployedPlugin Node::deploy_plugin(const std::string& name, std::string_view library,
                                   const std::string& sha256) {
  return node::deploy_plugin(impl_->store, name, library, sha256);
}

bool Node::remove_plugin(const std::string& name) {
  return node::remove_plugin(impl_->store, name);
}

std::vector<DeployedPlugin> Node::plugins() {
  return node::list_plugins(impl_->store);
}

std::int64_t Node::write_audit(AuditEntry entry) {
  return impl_->instances.write_audit(std::move(entry));
}

std::vector<AuditEntry> Node::audit(const InstancePage& page) {
  return impl_->instances.audit(page);
}

}  // namespace covey
