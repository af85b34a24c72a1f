#pragma once

#include <memory>
#include <utility>

#include "store/backend.h"

namespace covey::store {

/// Passes every call to a memory backend. A subclass overrides those that it adds something to.
class ForwardingBackend : public Backend {
 public:
  explicit ForwardingBackend(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  const std::string& location() const override { return inner_->location(); }
  bool shared() const override { return inner_->shared(); }
  std::string identity() override { return inner_->identity(); }
  void set_identity(const std::string& identity) override { inner_->set_identity(identity); }
  ClusterSettings settings() override { return inner_->settings(); }
  ClusterSettings edit_settings(const std::function<void(ClusterSettings&)>& edit) override {
    return inner_->edit_settings(edit);
  }
  void declare(const std::string& node, const std::string& holder,
               const std::vector<Version>& versions) override {
    inner_->declare(node, holder, versions);
  }
  std::vector<Version> versions(const VersionFilter& filter) override {
    return inner_->versions(filter);
  }
  std::vector<Declaration> declarations(const std::string& process) override {
    return inner_->declarations(process);
  }
  void deploy(const std::string& node, const Version& version) override {
    inner_->deploy(node, version);
  }
  std::vector<KeptSignal> signals(const Page& page) override { return inner_->signals(page); }
  Outcomes commit(Transaction& transaction) override { return inner_->commit(transaction); }
  std::vector<Instance> list(const Filter& filter, const Page& page) override {
    return inner_->list(filter, page);
  }
  std::vector<Tally> tally(const Filter& filter) override { return inner_->tally(filter); }
  std::vector<std::optional<Bytes>> documents(std::span<const DocumentId> ids) override {
    return inner_->documents(ids);
  }
  std::vector<Event> history(InstanceId id) override { return inner_->history(id); }
  std::int64_t count(const Filter& filter, std::int64_t most) override {
    return inner_->count(filter, most);
  }
  std::vector<ProcessTally> tally_unfinished() override { return inner_->tally_unfinished(); }
  std::map<std::string, OrderKey> order_keys(const std::set<std::string>& keys,
                                             bool count) override {
    return inner_->order_keys(keys, count);
  }
  LimitUses limit_uses() override { return inner_->limit_uses(); }
  std::map<std::string, WallTime> first_finished() override { return inner_->first_finished(); }
  std::size_t purge(WallTime before, std::size_t limit, const PurgeScope& scope) override {
    return inner_->purge(before, limit, scope);
  }
  std::size_t purge_keys(WallTime before, std::size_t limit) override {
    return inner_->purge_keys(before, limit);
  }
  std::size_t purge_audit(WallTime before, std::size_t limit) override {
    return inner_->purge_audit(before, limit);
  }
  std::int64_t write_audit(const AuditEntry& entry) override { return inner_->write_audit(entry); }
  std::vector<AuditEntry> read_audit(const Page& page) override { return inner_->read_audit(page); }
  Lease edit_lease(const std::string& name, bool wait,
                   const std::function<void(Lease&)>& edit) override {
    return inner_->edit_lease(name, wait, edit);
  }
  bool renew(const Fence& fence) override { return inner_->renew(fence); }
  std::vector<Lease> leases() override { return inner_->leases(); }
  std::vector<std::string> owners() override { return inner_->owners(); }
  void with_agent(const std::string& agent, Access access, const AgentWork& work) override {
    inner_->with_agent(agent, access, work);
  }

 protected:
  Backend& inner() const { return *inner_; }

 private:
  const std::unique_ptr<Backend> inner_;
};

}  // namespace covey::store
