#include "cloud_ping/s3_bucket.h"

#include <fmt/core.h>

#include <pugixml.hpp>

#include "config/text.h"
#include "covey/endpoint.h"
#include "covey/error.h"
#include "url/url.h"

// libcurl signs the requests. Release 7.88 signs the path and the query just as they are written,
// and adds no x-amz-content-sha256. So this file sorts and escapes the query as the signature
// prescribes, and gives that header itself.
namespace covey {
namespace {

constexpr int max_key_pages = 100;
constexpr const char* empty_body_digest =
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
/// Earlier releases leave the x-amz-* headers out of the signature.
constexpr unsigned first_signing_curl = CURL_VERSION_BITS(7, 86, 0);

url::Url s3_endpoint(const Attributes& attributes) {
  const std::string& region = attributes.text("region_name");
  if (config::matches("*[!A-Za-z0-9_-]*", region)) {
    throw ConfigError("region_name must be a name such as eu-west-1");
  }
  if (!attributes.written("endpoint")) {
    return {.scheme = "https",
            .host = fmt::format("s3.{}.amazonaws.com{}", region,
                                region.starts_with("cn-") ? ".cn" : "")};
  }
  auto endpoint = url::parse(config::trim(attributes.text("endpoint")));
  if (!endpoint || (endpoint->scheme != "https" && endpoint->scheme != "http") || endpoint->login ||
      !endpoint->path.empty() || endpoint->has_query_or_fragment) {
    throw ConfigError("endpoint must be https://HOST or http://HOST, with or without a port");
  }
  return *endpoint;
}

bool uses_path_style(const Attributes& attributes, const url::Url& endpoint) {
  // A name with a dot would not match the server's wildcard certificate.
  const bool fits_host = !config::matches("*[!a-z0-9-]*", attributes.text("bucket_name"));
  if (!fits_host || Endpoint::parse(endpoint.host, 0)) return true;
  constexpr const char* choice = "path_style_access_enabled";
  return attributes.written(choice) ? attributes.boolean(choice) : attributes.written("endpoint");
}

const char* s3_remedy(long status) {
  if (status == 401 || status == 403) {
    return "check the keys, this host's clock, and that the keys may list, put and delete there";
  }
  if (status == 404) return "check bucket_name and endpoint, or make the bucket";
  return "check region_name, endpoint and the keys";
}

}  // namespace

std::string bucket_url(const Attributes& attributes) {
  const std::string& bucket = attributes.text("bucket_name");
  if (!config::matches("[A-Za-z0-9]*", bucket) || config::matches("*[!A-Za-z0-9._-]*", bucket)) {
    throw ConfigError("bucket_name must be a bucket's name alone; a folder goes in bucket_prefix");
  }
  const url::Url endpoint = s3_endpoint(attributes);
  const bool v6 = endpoint.host.find(':') != std::string::npos;
  std::string server = v6 ? "[" + endpoint.host + "]" : endpoint.host;
  if (endpoint.port) server += fmt::format(":{}", *endpoint.port);
  return uses_path_style(attributes, endpoint)
             ? fmt::format("{}://{}/{}", endpoint.scheme, server, bucket)
             : fmt::format("{}://{}.{}", endpoint.scheme, bucket, server);
}

S3Bucket::S3Bucket(const Attributes& attributes, S3Credentials credentials)
    : url_(bucket_url(attributes)),
      credentials_(std::move(credentials)),
      grants_owner_(attributes.boolean("acl_grant_bucket_owner_full_control")),
      client_({.name = "S3 at " + url_,
               .ca_file = attributes.text("ca_file"),
               .login = {{CURLOPT_AWS_SIGV4,
                          fmt::format("aws:amz:{}:s3", attributes.text("region_name"))},
                         {CURLOPT_USERNAME, credentials_.access_key},
                         {CURLOPT_PASSWORD, credentials_.secret_key}}}) {
  if (curl_version_info(CURLVERSION_NOW)->version_num < first_signing_curl) {
    throw ConfigError("S3_PING needs libcurl 7.86 or later to sign its requests");
  }
}

void S3Bucket::list(const std::string& prefix, const std::function<void(std::string)>& take) {
  std::string page;
  for (int count = 0; count < max_key_pages; ++count) {
    const std::string body = request("GET", fmt::format("/?{}list-type=2&max-keys=1000&prefix={}",
                                                        page, url::escape(prefix, "")));
    pugi::xml_document document;
    const bool whole = document.load_buffer(body.data(), body.size());
    const pugi::xml_node result = document.child("ListBucketResult");
    if (!whole || !result) throw Error(client_.name() + " gave no list of objects");
    for (const pugi::xml_node object : result.children("Contents")) {
      const std::string key = object.child_value("Key");
      if (key.starts_with(prefix)) take(key.substr(prefix.size()));
    }
    if (!result.child("IsTruncated").text().as_bool()) return;
    page = fmt::format("continuation-token={}&",
                       url::escape(result.child_value("NextContinuationToken"), ""));
  }
  throw ConfigError(
      fmt::format("{} has over {} pages of objects under {}; set another bucket_prefix",
                  client_.name(), max_key_pages, prefix));
}

void S3Bucket::put_empty(const std::string& key) {
  std::vector<std::string> headers{"Content-Length: 0"};
  if (grants_owner_) headers.emplace_back("x-amz-acl: bucket-owner-full-control");
  request("PUT", "/" + url::escape(key, "/"), std::move(headers));
}

void S3Bucket::remove(const std::string& key) {
  request("DELETE", "/" + url::escape(key, "/"));
}

std::string S3Bucket::request(const char* method, const std::string& target,
                              std::vector<std::string> headers) {
  headers.emplace_back(empty_body_digest);
  const auto& [access_key, secret_key, session_token] = credentials_;
  if (!session_token.empty()) headers.push_back("x-amz-security-token: " + session_token);
  ApiAnswer answer = client_.request(method, url_ + target, headers);
  // Some servers report an object that is gone already.
  const bool gone = answer.status == 404 && std::string_view(method) == "DELETE";
  if (answer.succeeded() || gone) return std::move(answer.body);

  pugi::xml_document document;
  document.load_buffer(answer.body.data(), answer.body.size());
  const pugi::xml_node error = document.child("Error");
  std::string reason = error ? fmt::format("{} to {}", error.child_value("Code"), method) : "";
  if (const std::string message = error.child_value("Message"); !message.empty()) {
    reason += ": " + message;
  }
  client_.fail(answer.status, reason, {session_token, secret_key, access_key},
               s3_remedy(answer.status));
}

}  // namespace covey
