#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "covey/error.h"
#include "station.h"
#include "transports/tunnel/router.h"

namespace covey::test {
namespace {

struct Identity {
  /// Self-signed unless it has an issuer.
  explicit Identity(const char* name, const Identity* issuer = nullptr, long valid_from = -60) {
    X509* made = certificate.get();
    X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(name), -1, -1, 0);
    const Identity& signer = issuer != nullptr ? *issuer : *this;
    X509_set_issuer_name(made, X509_get_subject_name(signer.certificate.get()));
    X509_gmtime_adj(X509_getm_notBefore(made), valid_from);
    X509_gmtime_adj(X509_getm_notAfter(made), valid_from + 3600);
    X509_set_pubkey(made, key.get());
    X509_sign(made, signer.key.get(), EVP_sha256());
  }

  std::shared_ptr<EVP_PKEY> key{EVP_EC_gen("P-256"), EVP_PKEY_free};
  std::shared_ptr<X509> certificate{X509_new(), X509_free};
};

class Certificates {
 public:
  Certificates() { REQUIRE(mkdtemp(folder_.data()) != nullptr); }
  ~Certificates() { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  std::string pem(const std::string& name, const Identity* certified, const Identity* keyed) const {
    const std::shared_ptr<BIO> file(BIO_new_file(path("new").c_str(), "w"), BIO_free);
    if (certified != nullptr) PEM_write_bio_X509(file.get(), certified->certificate.get());
    if (keyed != nullptr) {
      PEM_write_bio_PrivateKey(file.get(), keyed->key.get(), nullptr, nullptr, 0, nullptr, nullptr);
    }
    BIO_flush(file.get());
    std::filesystem::rename(path("new"), path(name));
    return path(name);
  }

  std::string pkcs12(const std::string& name, const Identity& identity) const {
    const std::shared_ptr<BIO> file(BIO_new_file(path(name).c_str(), "w"), BIO_free);
    const std::shared_ptr<PKCS12> archive(
        PKCS12_create("secret", "", identity.key.get(), identity.certificate.get(), nullptr, 0, 0,
                      0, 0, 0),
        PKCS12_free);
    i2d_PKCS12_bio(file.get(), archive.get());
    return path(name);
  }

  /// Writes the files of a member that trusts `trusted`.
  Settings member(const std::string& name, const Identity& own, const Identity& trusted) const {
    return {{"tls.keystore_path", pem(name, &own, &own)},
            {"tls.truststore_path", pem(name + ".ca", &trusted, nullptr)}};
  }

  const Identity authority{"authority"};
  const Identity good{"member.test", &authority};

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "covey-tls-XXXXXX";
};

}  // namespace

TEST_CASE_FIXTURE(Certificates, "members with PEM and PKCS#12 files exchange frames over TLS") {
  Loop loop;
  Settings archive = member("b", good, authority);
  archive["tls.keystore_path"] = pkcs12("b.p12", good);
  archive["tls.keystore_password"] = "secret";
  Settings split = member("a", good, authority);
  split["tls.keystore_path"] = pem("a.crt", &good, nullptr);
  split["tls.key_path"] = pem("a.key", nullptr, &good);
  split["tls.peer_name"] = "member.test";
  const Station a(loop, "TCP", split);
  const Station b(loop, "TCP", archive);
  std::vector<std::string> sent;
  for (std::size_t i = 0; i < 400; ++i) {
    a.send(b, sent.emplace_back(pattern(loop.random() % (i % 2 == 0 ? 65'536 : 100), i)));
  }
  run_until(loop, [&] { return b.frames.size() == sent.size(); });
  CHECK((b.frames == sent));
  b.deliver(a, "answer");
}

TEST_CASE_FIXTURE(Certificates, "a peer without a good certificate neither reads nor injects") {
  Loop loop;
  Settings strict = member("a", good, authority);
  strict["tls.peer_name"] = "member.test";
  const Identity rogue("rogue");
  Settings settings;
  std::string reason = "it does not use TLS";
  SUBCASE("no TLS") {}
  SUBCASE("another authority") {
    settings = member("b", Identity("member.test", &rogue), authority);
    reason = "unable to get local issuer certificate";
  }
  SUBCASE("not yet valid") {
    settings = member("b", Identity("member.test", &authority, 3600), authority);
    reason = "not yet valid";
  }
  SUBCASE("another name") {
    settings = member("b", Identity("other.test", &authority), authority);
    reason = "mismatch";
  }
  Station a(loop, "TCP", strict);
  Station b(loop, "TCP", settings);
  b.send(a, "injected");
  run_until(loop, [&] { return a.counter("connections_refused") > 0; });
  CHECK_MESSAGE(a.logged(reason), a.log_text);
  a.send(b, "confidential");
  run_until(loop, [&] { return b.counter("connections_refused") > 0; });
  CHECK(a.frames.empty());
  CHECK(b.frames.empty());
}

TEST_CASE_FIXTURE(Certificates,
                  "certificates rotate under traffic, and a bad file changes nothing") {
  Loop loop;
  Station a(loop, "TCP", member("a", good, authority));
  const Station b(loop, "TCP", member("b", good, authority));
  const RawClient stalled_handshake(loop, a.endpoint());
  std::size_t sent = 0;
  const auto send_until_logged = [&](const char* text) {
    run_until(loop, [&] {
      b.send(a, std::to_string(++sent));
      return a.logged(text);
    });
  };
  std::ofstream(path("a")) << "-----BEGIN CERTIFICATE-----\nhalf written";
  send_until_logged("keeping the previous TLS certificates");
  const Identity successor("successor");
  const Identity renewed("member.test", &successor);
  member("a", renewed, successor);
  a.log_text.clear();
  send_until_logged("reloaded");
  run_until(loop, [&] { return a.frames.size() == sent; });
  Station(loop, "TCP", member("c", renewed, successor)).deliver(a, "under the new authority");
}

TEST_CASE_FIXTURE(Certificates, "a router with TLS serves only trusted clients") {
  Loop loop;
  Settings trusted = member("a", good, authority);
  std::string log;
  const Router router(
      loop,
      {.bind = loopback(),
       .tls = TlsSettings{.keystore_path = path("a"), .truststore_path = path("a.ca")}},
      [&](LogLevel, std::string_view text) { log += text; });
  Settings untrusted = member("b", Identity("rogue"), authority);
  trusted["gossip_router_hosts"] = untrusted["gossip_router_hosts"] = router.endpoint().to_string();
  const Station a(loop, "TUNNEL", trusted);
  const Station b(loop, "TUNNEL", trusted);
  const Station rogue(loop, "TUNNEL", untrusted);
  a.deliver(b, "hello");
  run_until(loop, [&] { return rogue.logged("it refused this end's TLS"); });
  CHECK(log.find("self-signed certificate") != std::string::npos);
  CHECK(router.counters().clients == 2);
}

TEST_CASE_FIXTURE(Certificates, "files that cannot serve are refused with the cause") {
  Loop loop;
  const auto refuses = [&](const char* attribute, const std::string& value, const char* cause) {
    Settings settings = member("a", good, authority);
    settings[attribute] = value;
    CHECK_THROWS_WITH_AS(Station(loop, "TCP", settings), doctest::Contains(cause), ConfigError);
  };
  const Identity expired("member.test", &authority, -7200);
  std::ofstream(path("java.jks")) << "\xfe\xed\xfe\xed";
  refuses("tls.keystore_path", path("absent"), "No such file");
  refuses("tls.keystore_path", path("java.jks"), "keytool -importkeystore");
  refuses("tls.keystore_path", pkcs12("locked.p12", good), "password");
  refuses("tls.keystore_path", pem("bare", &good, nullptr), "no private key");
  refuses("tls.keystore_path", pem("mixed", &good, &authority), "does not go with");
  refuses("tls.keystore_path", pem("old", &expired, &expired), "expired");
  refuses("tls.truststore_path", pem("key", nullptr, &good), "no certificate");
  refuses("tls.truststore_path", "", "needs tls.truststore_path");
}

}  // namespace covey::test
