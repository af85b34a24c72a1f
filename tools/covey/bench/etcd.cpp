#include <fcntl.h>
#include <fmt/core.h>

#include <thread>

#include "bench/bare_sockets.h"
#include "bench/consensus_client.h"
#include "bench/etcd.pb.h"
#include "bench/grpc_connection.h"

namespace covey::tool {
namespace {

constexpr const char* etcd_put = "/etcdserverpb.KV/Put";
constexpr Duration etcd_patience = std::chrono::seconds(30);

/// It talks to the leader itself, which is etcd's best case, and reuses one lease for all locks.
class EtcdClient final : public ConsensusClient {
 public:
  explicit EtcdClient(std::vector<std::uint16_t> ports) : ports_(std::move(ports)) {
    connection_ = std::make_unique<GrpcConnection>(ports_[leader()]);
    etcd::LeaseGrant grant;
    grant.set_seconds(3600);
    grant.set_id(lease);
    call("/etcdserverpb.Lease/LeaseGrant", grant.SerializeAsString());
  }

  std::size_t leader() override {
    const TimePoint deadline = Clock::now() + etcd_patience;
    for (std::size_t server = 0; Clock::now() < deadline; server = (server + 1) % 3) {
      if (leads(server)) return server;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    throw Error("etcd elected no leader; does --etcd name its server?");
  }

  std::uint64_t write_until(TimePoint end, std::size_t clients, const std::string& value) override {
    std::uint64_t confirmed = 0;
    std::size_t running = clients;
    std::function<void(const std::string&)> write = [&](const std::string& request) {
      connection_->start(etcd_put, request, [&, request](const std::string& answer) {
        if (Clock::now() >= end) return void(--running);
        confirmed += answer.empty() ? 0 : 1;
        write(request);
      });
    };
    for (std::size_t client = 0; client < clients; ++client)
      write(put(fmt::format("key{}", client), value));
    connection_->run(end + etcd_patience, [&] { return running == 0; });
    if (running != 0) throw Error("etcd did not answer");
    return confirmed;
  }

  void lock_and_unlock() override {
    etcd::Lock lock;
    lock.set_name("lock");
    lock.set_lease(lease);
    etcd::LockAnswer held;
    held.ParseFromString(call("/v3lockpb.Lock/Lock", lock.SerializeAsString()));
    etcd::Unlock unlock;
    unlock.set_key(held.key());
    call("/v3lockpb.Lock/Unlock", unlock.SerializeAsString());
  }

  /// A write that a follower passes to the dead leader waits for seconds, so it keeps starting
  /// more.
  void write_without(std::size_t dead) override {
    GrpcConnection connection(ports_[(dead + 1) % 3]);
    bool confirmed = false;
    for (const TimePoint deadline = Clock::now() + etcd_patience; !confirmed;) {
      if (Clock::now() > deadline) throw Error("etcd elected no new leader");
      connection.start(etcd_put, put("key", "value"),
                       [&](const std::string& answer) { confirmed |= !answer.empty(); });
      connection.run(Clock::now() + std::chrono::milliseconds(20), [&] { return confirmed; });
    }
  }

 private:
  static constexpr std::int64_t lease = 1;

  static std::string put(const std::string& key, const std::string& value) {
    etcd::Put request;
    request.set_key(key);
    request.set_value(value);
    return request.SerializeAsString();
  }

  bool leads(std::size_t server) const {
    etcd::StatusAnswer status;
    try {
      GrpcConnection connection(ports_[server]);
      status.ParseFromString(
          connection.call("/etcdserverpb.Maintenance/Status", "", std::chrono::seconds(1)));
    } catch (const Error&) {
      return false;  // It does not listen yet.
    }
    return status.leader() != 0 && status.leader() == status.header().member();
  }

  std::string call(const char* method, const std::string& request) {
    std::string answer = connection_->call(method, request, etcd_patience);
    if (answer.empty()) throw Error(fmt::format("etcd failed at {}", method));
    return answer;
  }

  const std::vector<std::uint16_t> ports_;
  std::unique_ptr<GrpcConnection> connection_;
};

}  // namespace

EtcdServers::EtcdServers(const std::string& program, const std::string& folder)
    : ports_(free_ports(6, false)) {
  const auto url = [&](std::size_t index) {
    return fmt::format("http://127.0.0.1:{}", ports_[index]);
  };
  const std::string all =
      fmt::format("--initial-cluster=e0={},e1={},e2={}", url(3), url(4), url(5));
  for (std::size_t server = 0; server < 3; ++server) {
    processes_.push_back(std::make_unique<ChildProcess>([&](const ProcessLink& /*link*/) {
      const int errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
      dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
      execlp(program.c_str(), program.c_str(), fmt::format("--name=e{}", server).c_str(),
             all.c_str(), fmt::format("--data-dir={}/e{}", folder, server).c_str(),
             ("--listen-client-urls=" + url(server)).c_str(),
             ("--advertise-client-urls=" + url(server)).c_str(),
             ("--listen-peer-urls=" + url(3 + server)).c_str(),
             ("--initial-advertise-peer-urls=" + url(3 + server)).c_str(), nullptr);
      dup2(errors, STDERR_FILENO);
      throw Error("cannot run " + program);
    }));
  }
}

std::unique_ptr<ConsensusClient> EtcdServers::connect() const {
  return std::make_unique<EtcdClient>(ports_);
}

}  // namespace covey::tool
