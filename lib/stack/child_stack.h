#pragma once

#include <functional>
#include <string>
#include <utility>

#include "stack/stack.h"
#include "stack/stack_environment.h"

namespace covey {

/// A stack that a layer runs for its own purposes, on the same host and under the same name.
/// Its handlers run as that layer, and may do anything but destroy it.
class ChildStack final : Application {
 public:
  struct Handlers {
    std::function<void(Batch&&)> deliver;
    std::function<void(Event&&)> notify;
  };

  /// `label` starts its lines in the log. Throws if a layer refuses to start.
  ChildStack(StackEnvironment& parent, ResolvedStack resolved, std::string cluster,
             const std::string& label, Handlers handlers)
      : parent_(parent),
        handlers_(std::move(handlers)),
        stack_(parent.host(), std::move(resolved),
               {.cluster = std::move(cluster),
                .name = parent.self().name,
                .log =
                    [&parent, label](LogLevel level, std::string_view text) {
                      parent.log(level, label + ": " + std::string(text));
                    },
                .on_other_cluster = parent.on_other_cluster()},
               *this) {}

  Stack& stack() { return stack_; }

 private:
  void deliver(Batch&& batch) override {
    parent_.enter(
        [this, held = std::move(batch)]() mutable { handlers_.deliver(std::move(held)); });
  }

  void notify(Event&& event) override {
    parent_.enter([this, held = std::move(event)]() mutable { handlers_.notify(std::move(held)); });
  }

  StackEnvironment& parent_;
  Handlers handlers_;
  Stack stack_;
};

}  // namespace covey
