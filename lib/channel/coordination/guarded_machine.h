#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "covey/error.h"
#include "covey/state_machine.h"

namespace covey::coordination {

/// Keeps the application's state machine from being called after its channel has closed. The jobs
/// that call it run on helper threads, which the channel does not wait for.
class GuardedMachine final : public StateMachine {
 public:
  explicit GuardedMachine(std::shared_ptr<StateMachine> machine)
      : name_(machine->name()), machine_(std::move(machine)) {}

  static bool running_here() { return running_; }

  /// Waits for a call that is under way on another thread.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }

  std::string name() const override { return name_; }
  std::string apply(std::string_view command) override { return Call(*this)->apply(command); }
  std::string query(std::string_view question) const override {
    return Call(*this)->query(question);
  }
  std::string snapshot() const override { return Call(*this)->snapshot(); }
  void restore(std::string_view snapshot) override { Call(*this)->restore(snapshot); }

 private:
  /// Lives for the length of one call.
  class Call {
   public:
    explicit Call(const GuardedMachine& guard) : guard_(guard), lock_(guard.mutex_) {
      if (guard.closed_) throw Error("the channel has closed");
      running_ = true;
    }
    ~Call() { running_ = false; }
    StateMachine* operator->() const { return guard_.machine_.get(); }

   private:
    const GuardedMachine& guard_;
    std::lock_guard<std::recursive_mutex> lock_;
  };

  static inline thread_local bool running_ = false;
  const std::string name_;
  const std::shared_ptr<StateMachine> machine_;
  mutable std::recursive_mutex mutex_;
  bool closed_ = false;
};

}  // namespace covey::coordination
