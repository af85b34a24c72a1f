#include "transports/tls_attributes.h"

#include <fmt/core.h>

#include "covey/error.h"

namespace covey {

std::vector<Attribute> tls_attributes() {
  return {
      {"tls.enabled", AttributeType::boolean, "false",
       "Mutual TLS 1.3; on by default where tls.keystore_path is given"},
      {.name = "tls.keystore_path", .help = "This member's certificate and key: PEM or PKCS#12"},
      {.name = "tls.key_path", .help = "The private key, if it is in a PEM file of its own"},
      {.name = "tls.keystore_password", .help = "Unlocks the key", .secret = true},
      {.name = "tls.truststore_path",
       .help = "The certificates that a peer's must lead to: PEM or PKCS#12"},
      {.name = "tls.truststore_password", .help = "Unlocks a PKCS#12 trust store", .secret = true},
      {.name = "tls.peer_name",
       .help = "If set, a DNS name that each peer's certificate must hold"},
  };
}

void validate_tls(const Attributes& attributes) {
  if (attributes.written("tls.enabled") && !attributes.boolean("tls.enabled")) return;
  bool wanted = attributes.boolean("tls.enabled");
  for (const Attribute& row : tls_attributes()) {
    wanted = wanted || (row.type == AttributeType::text && !attributes.text(row.name).empty());
  }
  for (const char* needed : {"tls.keystore_path", "tls.truststore_path"}) {
    if (wanted && attributes.text(needed).empty()) {
      throw ConfigError(fmt::format("TLS is mutual, so it needs {}", needed));
    }
  }
}

}  // namespace covey
