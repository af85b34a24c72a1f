// Three members take turns at one lock, and count the turns. Run it three times, as A, B and C.
// Then stop any one of them, with Ctrl-Z or kill -9: the other two go on.
#include <covey/coordination.h>

#include <iostream>

int main(int argc, char** argv) {
  covey::Channel channel({
      .stack = argc > 2 ? argv[2] : "UDP:PING:FD_SOCK:RAFT(members=A,B,C;log_dir=raft)",
      .cluster = "turns",
      .name = argc > 1 ? argv[1] : "A",
  });
  channel.connect();
  const covey::Coordination group(channel);
  for (;;) {
    try {
      const covey::Lock lock = group.lock("printer");
      std::cout << "turn " << group.add("turns") << " with token " << lock.token() << std::endl;
      // This stands for the work, which must stop if the lock is lost.
      if (lock.await_loss(std::chrono::milliseconds(300)))
        std::cout << "lost the lock" << std::endl;
    } catch (const covey::CoordinationError& error) {
      std::cerr << error.what() << std::endl;
      if (error.kind() == covey::CoordinationError::Kind::closed) return 1;
    }
  }
}
