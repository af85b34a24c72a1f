#include "protocols/security/security_layer.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/limits.h"
#include "covey/error.h"
#include "protocols/control.h"
#include "protocols/security/replay_window.h"
#include "protocols/security/seal.h"
#include "stack/headers.h"
#include "stack/rate_limit.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

using SecurityStage = WireUse::Stage;

/// These are the complete headers of the only two kinds of frame that are sent without a seal.
constexpr std::string_view unknown_key_notice = "?";  // "I do not have your key."
constexpr std::string_view unsealed_notice = "!";     // "Your frames need a seal."
constexpr std::size_t max_remembered_senders = 4 * limits::members;

WireUse guard_wire_use(const Attributes& attributes) {
  const std::string& rollout = attributes.text("rollout");
  if (rollout == "accept") return {SecurityStage::reads};
  return {rollout == "send" ? SecurityStage::writes : SecurityStage::required};
}

std::string source_of(const Batch& batch) {
  return batch.endpoint.empty() ? "a client of the router" : batch.endpoint.host();
}

/// ENCRYPT and AUTH. The layer sits below every layer that talks to other members. It lets a frame
/// pass only if a holder of the key made it for this member or for the group, and only once.
///
/// Anyone can forge a frame that has no seal, so such a frame never keeps this member from founding
/// a group, or from staying in one.
class SecurityLayer final : public ControlProtocol {
 public:
  SecurityLayer(Environment& environment, const Attributes& attributes, Protection protection,
                const std::string& secret)
      : ControlProtocol(environment),
        protection_(protection),
        stage_(guard_wire_use(attributes).stage),
        keys_(environment, attributes, secret, protection == Protection::authenticate) {}

  void start() override;
  std::size_t overhead() const override { return Seal::bytes + header_cost; }
  void handle_down(Batch&& batch) override;
  void handle_up(Batch&& batch) override;
  void notify_down(Event&& event) override;

 private:
  struct Sender {
    SenderKey key;
    ReplayWindow window;
    /// When the sender was last heard, measured by the count of frames that this layer had opened.
    std::uint64_t last_heard = 0;
  };

  SenderKey key_for(const GroupKey& group, MemberId sender, const Seal& seal,
                    crypto::Cipher::Use use) const {
    return {group, env().cluster(), sender, seal, protection_, use};
  }
  bool open(const GroupKey& group, const Seal& seal, Batch& batch);
  void forget_a_stranger();
  void send_notice(std::string_view notice, const Batch& batch);
  void on_unsealed(Batch&& batch);
  void on_notice(std::string_view notice, const Batch& batch);
  void report_mismatch(std::string cause);
  const char* layer_name() const { return protection_ == Protection::encrypt ? "ENCRYPT" : "AUTH"; }

  Protection protection_;
  SecurityStage stage_;
  KeyRing keys_;
  std::uint64_t salt_ = crypto::secure_random();
  std::uint64_t sealed_ = 0;
  std::uint64_t opened_ = 0;
  std::optional<SenderKey> own_key_;
  std::map<std::pair<MemberId, std::uint64_t>, Sender> senders_;  ///< By id and salt.
  std::shared_ptr<const View> view_;

  RateLimit notices_{std::chrono::milliseconds(20)};
  CappedWarning unsealed_{env(), "unsealed_frames"};
  CappedWarning unknown_key_{env(), "unknown_key_frames"};
  CappedWarning forged_{env(), "forged_frames"};
  CappedWarning turned_away_{env(), "refusals_received"};
  std::uint64_t& replayed_ = env().counter("replayed_frames");
};

void SecurityLayer::start() {
  if (stage_ == SecurityStage::required) return;
  env().log(LogLevel::warning,
            "while rollout is set, frames without a seal are accepted; remove it once every member "
            "has rollout=send");
}

void SecurityLayer::handle_down(Batch&& batch) {
  if (stage_ == SecurityStage::reads) return env().pass_down(std::move(batch));
  const GroupKey& group = keys_.current();
  Seal seal{group.id, salt_, ++sealed_};
  if (!own_key_ || !own_key_->fits(group, seal)) {
    own_key_ = key_for(group, self_id(), seal, crypto::Cipher::Use::seal);
  }
  own_key_->seal(seal, batch);
  const auto header = seal.encode();
  push_header(batch, {header.data(), header.size()});
  env().pass_down(std::move(batch));
}

void SecurityLayer::handle_up(Batch&& batch) {
  const auto header = pop_header(batch);
  if (!header) return on_unsealed(std::move(batch));
  if (header == unknown_key_notice || header == unsealed_notice) return on_notice(*header, batch);
  const auto seal = Seal::decode(*header);
  if (!seal)
    return forged_("dropping frames from {} that were forged or damaged", source_of(batch));
  const GroupKey* group = keys_.find(seal->key_id);
  if (group == nullptr) {
    unknown_key_("dropping frames from {}, which has another key: {:08x}, not {:08x}",
                 source_of(batch), seal->key_id, keys_.current().id);
    return send_notice(unknown_key_notice, batch);
  }
  if (open(*group, *seal, batch)) env().pass_up(std::move(batch));
}

/// Nothing is remembered of a frame until it has proved genuine.
bool SecurityLayer::open(const GroupKey& group, const Seal& seal, Batch& batch) {
  auto sender = senders_.find({batch.origin, seal.salt});
  const bool known = sender != senders_.end();
  if (known && !sender->second.window.is_new(seal.number)) {
    ++replayed_;
    return false;
  }
  std::optional<SenderKey> fresh;
  if (!known || !sender->second.key.fits(group, seal)) {
    fresh = key_for(group, batch.origin, seal, crypto::Cipher::Use::open);
  }
  if (!(fresh ? *fresh : sender->second.key).open(seal, batch)) {
    forged_("dropping frames from {} that were forged or damaged", source_of(batch));
    return false;
  }
  if (!known) {
    if (senders_.size() >= max_remembered_senders) forget_a_stranger();
    sender = senders_
                 .emplace(std::pair(batch.origin, seal.salt),
                          Sender{std::move(*fresh), ReplayWindow(seal.number)})
                 .first;
  } else if (fresh) {
    sender->second.key = std::move(*fresh);
  }
  sender->second.window.record(seal.number);
  sender->second.last_heard = ++opened_;
  return true;
}

/// Members of the view are never forgotten. Otherwise a flood of old frames could push them out,
/// and a replay of their own frames would then look new.
void SecurityLayer::forget_a_stranger() {
  if (view_) {
    for (const Member& member : view_->members) {
      const auto sender = senders_.lower_bound({member.id, 0});
      if (sender != senders_.end()) sender->second.last_heard = opened_;
    }
  }
  senders_.erase(std::ranges::min_element(
      senders_, {}, [](const auto& entry) { return entry.second.last_heard; }));
}

/// Tells a sender that its frame was rejected. Otherwise it would only find that nobody answers.
void SecurityLayer::send_notice(std::string_view notice, const Batch& batch) {
  if (view_ && notices_.allow(env().now())) {
    env().pass_down(control(batch.origin, notice, batch.endpoint));
  }
}

void SecurityLayer::on_unsealed(Batch&& batch) {
  if (stage_ != SecurityStage::required) return env().pass_up(std::move(batch));
  const auto tag = top_tag(batch);
  const auto other = tag ? missing_layer(stack().resolved(), *tag) : std::nullopt;
  const std::string lack = other ? "has " + *other : "lacks this layer";
  unsealed_("dropping frames from {}, whose stack {}", source_of(batch), lack);
  // Only searches are answered, so that two members never trade notices without end.
  if (batch.destination == everyone) send_notice(unsealed_notice, batch);
  report_mismatch(fmt::format("{}: the stack of {} {}", layer_name(), source_of(batch), lack));
}

void SecurityLayer::on_notice(std::string_view notice, const Batch& batch) {
  // Only someone who has seen this member's frames knows its id.
  if (batch.destination != self_id()) return count_malformed();
  const std::string cause =
      notice == unknown_key_notice
          ? fmt::format("{} says that it does not have this member's key, {:08x}", source_of(batch),
                        keys_.current().id)
          : fmt::format("{} says that it takes only sealed frames", source_of(batch));
  turned_away_("{}", cause);
  const char* meaning = notice == unknown_key_notice ? "the group has another secret: " : "";
  report_mismatch(fmt::format("{}: {}{}", layer_name(), meaning, cause));
}

/// Passes the cause up, so that `connect` can name it if it fails. This layer has logged it
/// already.
void SecurityLayer::report_mismatch(std::string cause) {
  if (!view_) env().pass_up(builtin_signal(Mismatch{std::move(cause), true, true}));
}

void SecurityLayer::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) view_ = change->view;
  env().pass_down(std::move(event));
}

Attribute extra_key_attribute() {
  return {.name = "extra_key_file",
          .help = "A second key that is accepted while the file exists, for rotation"};
}

Attribute rollout_attribute() {
  return {.name = "rollout",
          .help =
              "Only for turning the layer on in a running group: first accept, which seals "
              "nothing, then send. Both accept frames without a seal",
          .choices = {"accept", "send"}};
}

void validate_encrypt(const Attributes& attributes) {
  const std::string& secret = attributes.text("secret");
  if (secret.empty() == attributes.text("key_file").empty()) {
    throw ConfigError("ENCRYPT needs key_file, or else secret");
  }
  if (secret.empty() || secret.size() >= min_secret_bytes) return;
  throw ConfigError(fmt::format("ENCRYPT's secret needs at least {} bytes", min_secret_bytes));
}

void validate_auth(const Attributes& attributes) {
  if (attributes.text("auth_value").empty() != attributes.text("key_file").empty()) return;
  throw ConfigError("AUTH needs either auth_value or key_file");
}

}  // namespace

LayerType encrypt_layer() {
  return {.name = "ENCRYPT",
          .summary = "Encrypts and authenticates every frame with a shared key",
          .rank = Rank::encrypt,
          .attributes = {{.name = "key_file",
                          .help = "At least 32 secret bytes, as from: openssl rand -out PATH 32. "
                                  "It is read again when it changes"},
                         {.name = "secret",
                          .help = "Or the same key as text, for a program that keeps it in no file",
                          .secret = true},
                         extra_key_attribute(),
                         rollout_attribute()},
          .create =
              [](Environment& environment, const Attributes& attributes) {
                return std::make_unique<SecurityLayer>(environment, attributes, Protection::encrypt,
                                                       attributes.text("secret"));
              },
          .validate = validate_encrypt,
          .wire_use = guard_wire_use};
}

LayerType auth_layer() {
  return {.name = "AUTH",
          .summary = "Admits only frames that prove a shared secret, which is never sent",
          .rank = Rank::auth,
          .attributes = {{.name = "auth_value", .help = "The secret, as text", .secret = true},
                         {.name = "key_file", .help = "Or the secret as a file, like ENCRYPT's"},
                         extra_key_attribute(),
                         rollout_attribute()},
          .create =
              [](Environment& environment, const Attributes& attributes) {
                return std::make_unique<SecurityLayer>(environment, attributes,
                                                       Protection::authenticate,
                                                       attributes.text("auth_value"));
              },
          .validate = validate_auth,
          .wire_use = guard_wire_use};
}

}  // namespace covey
