#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/instance.h"

// What an instance may have beyond its row and document: attachments, a parent, signals and locks.
namespace covey::store {

/// The one attachment that a restart keeps: what a child was started with.
inline constexpr const char* start_attachment = "start";

/// The name under which a signal is attached to the instance that gets it.
inline std::string signal_attachment(const std::string& key) {
  return "signal " + key;
}

/// Users' keys of signals follow this, which keeps them apart from those that BPML uses itself.
inline constexpr std::string_view user_signal_prefix = "user/";
/// The keys of BPML's messages between instances follow this.
inline constexpr std::string_view message_prefix = "message/";
/// Returns a user's key as the store has it. Throws `ConfigError` if it cannot be kept.
std::string user_signal_key(std::string_view key);

struct Attachment {
  std::string name;
  DocumentId id = 0;
  std::int64_t bytes = 0;
};

/// The content of `Instance::links`.
struct Links {
  std::vector<Attachment> attachments;
  std::vector<std::string> awaits;  ///< While it sleeps, a signal with one of these keys wakes it.
  InstanceId parent = 0;
  /// The key of the signal that it owes its parent. If it finishes without having sent that, the
  /// store sends an empty one.
  std::string reply_key;
  bool reply_on_fault =
      false;  ///< The parent is to hear of a fault, which then ends this instance.
  /// To the last change that asked: the id of `Effects::child`, or the result of `Effects::lock`.
  std::string answer;
};

Links decode_links(std::string_view bytes);
inline Links links_of(const Instance& row) {
  return decode_links(row.links);
}
std::string encode(const Links& links);
std::int64_t attached_bytes(const Instance& row);

/// Goes to exactly one instance that awaits its key, and is kept until one does.
struct Signal {
  std::string key;
  Bytes data;
  InstanceId addressee = 0;  ///< If set, a signal that is never taken is purged with that instance.
};

struct KeptSignal {
  std::int64_t id = 0;  ///< A later signal has a higher one.
  std::string key;
  InstanceId addressee = 0;
  DocumentId document = 0;
  std::int64_t bytes = 0;
  WallTime sent = 0;
};

/// A named lock belongs to the instance that took it, until it expires or its user releases it.
struct LockRequest {
  enum class Action { take, release, renew, check };

  Action action = Action::take;
  std::string name;
  std::string user;
  std::int64_t milliseconds = 0;
  WallTime now = 0;  ///< Used if the store has no server with a clock.
};

// The answers to a `LockRequest`. Any other text says who else has the lock.
inline constexpr const char* lock_done = "done";
inline constexpr const char* lock_free = "free";  ///< There was nothing to release, renew or find.

/// What happens together with a change, and only if that is applied.
struct Effects {
  std::optional<std::vector<NewAttachment>> attachments;  ///< If set, they replace all others.
  /// If a signal with one of these keys is kept, it is attached at once and the row does not sleep.
  std::vector<std::string> awaits;
  std::vector<Signal> signals;
  std::optional<Submission> child;  ///< It gets the row's owner, and must have no key.
  std::optional<LockRequest> lock;
  std::optional<Attributes> attributes;  ///< If set, they replace all others.
};

}  // namespace covey::store
