#include <algorithm>
#include <mutex>

#include "base/small_file.h"
#include "cloud_ping/s3_bucket.h"
#include "cloud_ping/start_checks.h"
#include "config/text.h"
#include "config/variables.h"
#include "covey/directory.h"
#include "covey/error.h"
#include "discovery/entry_names.h"
#include "stack/stack_environment.h"

namespace covey {
namespace {

/// An entry is an empty object, so that one listing tells all.
class BucketDirectory final : public Directory {
 public:
  BucketDirectory(S3Bucket bucket, std::string folder)
      : bucket_(std::move(bucket)), folder_(std::move(folder)) {}

  std::vector<Endpoint> list() override {
    std::vector<Endpoint> members;
    bucket_.list(folder_, [&](std::string name) {
      if (const auto member = endpoint_in_entry(std::move(name))) members.push_back(*member);
    });
    bucket_exists_ = true;
    return members;
  }

  void add(const Endpoint& member) override {
    // Some servers make a bucket at the first write to it, which would hide a misspelt name.
    if (!bucket_exists_) list();
    bucket_.put_empty(folder_ + entry_name(member));
  }

  void remove(const Endpoint& member) override { bucket_.remove(folder_ + entry_name(member)); }

 private:
  S3Bucket bucket_;
  std::string folder_;
  bool bucket_exists_ = false;
};

/// `bucket_prefix` with one `/` after each of its parts.
std::string key_prefix(const Attributes& attributes) {
  std::string prefix;
  for (const std::string& part : config::split(attributes.text("bucket_prefix"), "/")) {
    if (part == "." || part == "..") throw ConfigError("bucket_prefix must not have . or .. in it");
    prefix += part + "/";
  }
  return prefix;
}

S3Credentials s3_credentials(const Attributes& attributes, const config::Variables& variables) {
  S3Credentials keys{header_credential(attributes.text("access_key"), "S3_PING.access_key"),
                     std::string(config::trim(attributes.text("secret_access_key"))),
                     header_credential(attributes.text("session_token"), "S3_PING.session_token")};
  if (keys.access_key.empty() || keys.secret_key.empty()) {
    throw ConfigError(
        "S3_PING needs access_key and secret_access_key, or the variables AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY; it reads no instance profile, web identity or ~/.aws");
  }
  // The environment's session token belongs to the environment's keys, and not to the stack's.
  if (config::find_variable("AWS_SESSION_TOKEN", variables) == attributes.text("session_token") &&
      config::find_variable("AWS_ACCESS_KEY_ID", variables)
              .value_or(attributes.text("access_key")) != attributes.text("access_key")) {
    keys.session_token.clear();
  }
  return keys;
}

std::unique_ptr<Protocol> create_s3_ping(Environment& environment, const Attributes& attributes) {
  const config::Variables& variables = StackEnvironment::of(environment).resolved().variables;
  S3Bucket bucket(attributes, s3_credentials(attributes, variables));
  std::string folder = key_prefix(attributes) + cluster_folder(environment.cluster()) + "/";
  return create_discovery(environment,
                          std::make_unique<BucketDirectory>(std::move(bucket), std::move(folder)),
                          {.stale_after = attributes.duration("stale_after"),
                           .list_interval = attributes.duration("list_interval"),
                           .needed_to_found = true});
}

void validate_s3_ping(const Attributes& attributes) {
  bucket_url(attributes);
  key_prefix(attributes);
  // It takes two headers of which one's name begins the other's, and libcurl 7.88 signs such a pair
  // in the wrong order.
  if (attributes.written("kms_key_id")) {
    throw ConfigError("kms_key_id is not supported; make that key the bucket's default encryption");
  }
}

LayerType s3_ping_layer() {
  using enum AttributeType;
  return {
      "S3_PING",
      "Finds members through a bucket of Amazon S3, or of a server with the same API",
      Rank::discovery,
      {{.name = "bucket_name",
        .help = "A bucket that exists",
        .aliases = {"location"},
        .required = true},
       {.name = "bucket_prefix", .help = "A folder in it; each cluster has one inside"},
       {"region_name", text, "us-east-1", "The bucket's region"},
       {.name = "endpoint",
        .help = "https://HOST:PORT; by default Amazon's for the region. The older host, port and "
                "use_ssl set it too"},
       {"path_style_access_enabled", boolean, "",
        "Name the bucket in the path, not the host; by default only where endpoint is set"},
       {.name = "access_key", .help = "The key's id", .secret = true},
       {.name = "secret_access_key", .help = "Its secret", .secret = true},
       {.name = "session_token", .help = "The token of a temporary key", .secret = true},
       {.name = "ca_file",
        .help = "The authorities that vouch for the server, as PEM; by default the system's"},
       {"acl_grant_bucket_owner_full_control", boolean, "false",
        "Give the bucket's owner full control of each entry"},
       {.name = "kms_key_id", .help = "Refused; make the key the bucket's default encryption"},
       {"list_interval", duration, "5s",
        "How often the coordinator of a steady group lists the entries", 200},
       {"stale_after", duration, "1m",
        "An entry that has been outside the view this long is removed", 1000}},
      create_s3_ping,
      validate_s3_ping};
}

}  // namespace

void check_s3_ping(const Attributes& attributes, const ResolvedStack& stack) {
  s3_credentials(attributes, stack.variables);
  if (attributes.written("ca_file")) read_small_file(attributes.text("ca_file"), "ca_file");
}

void register_s3_ping() {
  static std::once_flag once;
  std::call_once(once, [] { register_layer(s3_ping_layer()); });
}

}  // namespace covey
