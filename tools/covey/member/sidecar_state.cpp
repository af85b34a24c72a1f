#include "member/sidecar_state.h"

#include "member/output.h"

namespace covey::tool {
namespace {

constexpr Duration longest_state_answer = std::chrono::seconds(30);

}  // namespace

void SidecarState::configure(ChannelOptions& options) {
  options.get_state = [this] {
    return [this, index = std::uint64_t{0}, more = true]() mutable {
      Piece piece = more ? ask(index++) : Piece{};
      more = piece.more;
      return std::move(piece.data);
    };
  };
  options.on_state = [this](const StatePiece& piece) {
    SidecarCommand::Json event{{"event", "state"}, {"first", piece.first}, {"last", piece.last}};
    set_event_data(event, piece.data);
    tell(event);
  };
  options.on_state_lost = [this] { tell({{"event", "state_lost"}}); };
}

void SidecarState::tell(const SidecarCommand::Json& event) {
  write_output(std::exchange(lines_.text(), {}) + event_line(event));
}

SidecarState::Piece SidecarState::ask(std::uint64_t index) {
  std::unique_lock lock(mutex_);
  const std::uint64_t id = ++questions_;
  asking_ = true;
  lock.unlock();
  tell({{"event", "state_wanted"}, {"id", id}, {"index", index}});
  lock.lock();
  changed_.wait_for(lock, longest_state_answer, [&] { return answer_ || closed_; });
  asking_ = false;
  if (!answer_) throw Error("the program gave no state command within 30 s of state_wanted");
  return *std::exchange(answer_, {});
}

void SidecarState::give(SidecarCommand& command) {
  Piece piece{command.data(), command.flag("more")};
  command.finish();
  if (piece.data.empty() && piece.more) throw Error("only the last piece of a state may be empty");
  const std::lock_guard lock(mutex_);
  if (!asking_ || command.id() != questions_)
    throw Error("no state_wanted with this id is waiting");
  asking_ = false;
  answer_ = std::move(piece);
  changed_.notify_all();
}

void SidecarState::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace covey::tool
