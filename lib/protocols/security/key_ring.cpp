#include "protocols/security/key_ring.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/byte_order.h"
#include "base/small_file.h"
#include "config/text.h"
#include "covey/error.h"

namespace covey {
namespace {

constexpr Duration key_check_interval = std::chrono::seconds(1);

GroupKey make_group_key(std::string_view secret) {
  const crypto::Key key = crypto::derive_key(secret, "covey group key");
  const crypto::Key name = crypto::derive_key(secret, "covey group key id");
  return {key, load_integer<std::uint32_t>(reinterpret_cast<const char*>(name.data()))};
}

/// Normalises a key that is text, so that it stays the same whatever an editor did to its line ends
/// or put before it.
std::string secret_in(const std::string& contents) {
  std::string_view text = contents;
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const bool typed = std::ranges::all_of(
      text, [](char c) { return config::is_space(c) || (c > ' ' && c <= '~'); });
  if (!typed) return contents;
  std::string secret(config::trim(text));
  std::erase(secret, '\r');
  return secret;
}

GroupKey read_group_key(const std::string& path, std::string_view attribute) {
  const std::string secret = secret_in(read_small_file(path, attribute));
  if (secret.size() >= min_secret_bytes) return make_group_key(secret);
  throw ConfigError(
      fmt::format("{}={} holds {} bytes, and a key needs at least {}; make one with: openssl rand "
                  "-out PATH 32",
                  attribute, path, secret.size(), min_secret_bytes));
}

}  // namespace

KeyRing::KeyRing(Environment& environment, const Attributes& attributes, const std::string& secret,
                 bool is_password)
    : environment_(environment),
      files_{attributes.text("key_file"), attributes.text("extra_key_file")} {
  if (!secret.empty() && !is_password) {
    keys_.current = make_group_key(secret_in(secret));
  } else if (!secret.empty()) {
    const crypto::Key stretched =
        crypto::stretch_password(secret, "covey password " + environment.cluster());
    keys_.current = make_group_key(crypto::bytes_of(stretched));
  }
  files_.read_into(keys_);
  if (!files_.key.empty() || !files_.extra.empty()) timer_.start(key_check_interval);
}

const GroupKey* KeyRing::find(std::uint32_t id) const {
  if (id == keys_.current.id) return &keys_.current;
  return keys_.extra && id == keys_.extra->id ? &*keys_.extra : nullptr;
}

void KeyRing::Files::read_into(Keys& keys) const {
  if (!key.empty()) keys.current = read_group_key(key, "key_file");
  keys.extra.reset();
  std::error_code error;
  // Between rotations there is no second key.
  if (!extra.empty() && (std::filesystem::exists(extra, error) || error)) {
    keys.extra = read_group_key(extra, "extra_key_file");
  }
}

void KeyRing::check_files() {
  auto read = std::make_shared<Keys>(Keys{keys_.current});
  environment_.run_off_loop(
      [read, files = files_] {
        try {
          files.read_into(*read);
        } catch (const Error& error) {
          read->fault = error.what();
        }
      },
      [this, read] {
        adopt(*read);
        timer_.start(key_check_interval);
      });
}

void KeyRing::adopt(Keys keys) {
  if (!keys.fault.empty()) {
    if (std::exchange(keys_.fault, keys.fault) == keys.fault) return;
    return environment_.log(LogLevel::warning, "keeping the previous keys: " + keys.fault);
  }
  // The two key files cannot be replaced at the same instant. While both hold the key that was the
  // extra one, other members may still send with the previous key, so that one is still accepted.
  if (keys.extra == keys.current) {
    if (keys_.current == keys.current) {
      keys.retired = keys_.retired;
    } else if (keys_.extra == keys.current) {
      keys.retired = keys_.current;
    }
    keys.extra = keys.retired;
  }
  if (std::exchange(keys_, keys) == keys) return;
  environment_.log(
      LogLevel::info,
      fmt::format("now uses key {:08x}, and accepts {}", keys.current.id,
                  keys.extra ? fmt::format("{:08x} too", keys.extra->id) : "no other"));
}

}  // namespace covey
