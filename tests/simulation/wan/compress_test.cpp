#include "simulation/group/scenario.h"

namespace covey::sim {
namespace {

const std::string compressing = udp_stack() + ":COMPRESS";

}  // namespace

TEST_CASE("COMPRESS shrinks what is large enough, and all arrives whole under loss") {
  on_stack(compressing, 3, [](Group& group) {
    group.form(3);
    group[0].multicast(499, 10);
    group.drain(5s);
    CHECK(group[0].counter("COMPRESS.bytes_after") == 4990);
    group.network().conditions(1).loss = 0.2;
    for (const std::size_t size : {500, 20'000, 300'000}) group[0].multicast(size, 5);
    group[0].send(group[1].id(), 20'000, 5);
    group.drain(30s);
    CHECK(group[0].counter("UDP.bytes_sent") < group[0].counter("COMPRESS.bytes_before") / 2);
  });
}

TEST_CASE("a batch that would unpack to more than the limit is dropped") {
  on_stack(compressing, 1, [](Group& group) {
    group.form(2);
    // A zstd frame of this size gives it in the four bytes after its magic number and descriptor.
    group.network().filter = [&](const Port&, const Port& to, std::string_view frame) {
      const std::size_t at = frame.find("\x28\xB5\x2F\xFD");
      if (at == std::string_view::npos) return true;
      group.timeline().after({}, nullptr,
                             [&to, forged = std::string(frame).replace(at + 8, 1, "\x7F")] {
                               to.receiver->receive(Bytes(forged), {});
                             });
      return false;
    };
    group[0].multicast(100'000);
    group.run_for(1s);
    CHECK(group[1].delivered() == 0);
    CHECK(group[1].warnings("would unpack to over") == 1);
  });
}

TEST_CASE("what waits for a stalled application stays packed, and replies still pass") {
  on_stack(tcp_stack(2) + ":COMPRESS", 1, [](Group& group) {
    group.form(2);
    group[1].stall(true);
    group.run_for(10ms);
    group[0].multicast(1'000'000, 20);
    group.run_for(1s);
    const std::size_t delivered = group[1].delivered();
    CHECK(delivered <= 9);
    group[0].send(group[1].id(), 1000);
    group.run_for(1s);
    CHECK(group[1].delivered() == delivered + 1);
    group.start();
    group.run_for(2s);
    group[1].stall(false);
    group.converge(1s);
    group.exchange(5s);
  });
}

}  // namespace covey::sim
