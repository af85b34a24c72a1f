// Sterling's HTTP client. A session is only a record in the instance's notes, so it survives a
// crash and moves between nodes. Each request makes its own connection.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>

#include "config/text.h"
#include "process/services/call.h"
#include "process/services/http_request.h"
#include "process/services/types.h"
#include "url/url.h"

namespace covey::process::services {
namespace {

constexpr double default_timeout_seconds = 60;
constexpr std::size_t reported_body_bytes = 4096;

/// The parts of a session are kept in notes of their own.
class Session {
 public:
  Session(const Call& call, std::string token)
      : instance_(call.data.instance), token_(std::move(token)) {}

  std::string get(const char* part) const { return instance_.note(key(part)); }
  void set(const char* part, const std::string& value) const {
    instance_.set_note(key(part), value);
  }

  static constexpr std::array parts{"origin", "login", "ca", "certificate", "cookies"};

 private:
  std::string key(const char* part) const { return fmt::format("session {} {}", token_, part); }

  InstanceData& instance_;
  const std::string token_;
};

Session open_session(const Call& call) {
  Session session(call, call.required("SessionToken"));
  if (session.get("origin").empty()) throw Fault("SessionToken names no open session");
  return session;
}

/// A certificate's id is the name of a PEM file in the service's folder.
std::string certificate_file(const Call& call, const std::string& parameter) {
  const std::string id = call.guarded(parameter, false);
  if (id.empty()) return {};
  const std::filesystem::path folder = call.setting("folder");
  if (!folder.empty()) return folder / (checked_file_name(id) + ".pem");
  throw Fault(fmt::format("{} needs service.{}.folder, with {}.pem in it", parameter,
                          call.step.name, config::excerpt(id)));
}

std::string origin_of(const Call& call) {
  const bool secure =
      call.choice("SSL", {"none", "must", "ssl_none", "ssl_must"}).ends_with("must");
  const std::string host = call.guarded("RemoteHost");
  const auto port = std::llround(call.number("RemotePort", 1, 65535).value_or(secure ? 443 : 80));
  std::string origin = fmt::format("{}://{}:{}", secure ? "https" : "http",
                                   host.find(':') != host.npos ? "[" + host + "]" : host, port);
  const std::optional<url::Url> parsed = url::parse(origin);
  if (!parsed || parsed->host != host)
    throw Fault(fmt::format("'{}' is no host", config::excerpt(host)));
  return origin;
}

/// With `RawRequest`, the document begins with header lines and an empty line.
void take_raw_headers(HttpRequest& request) {
  for (std::string_view line; !(line = config::take_line(request.body)).empty();) {
    const std::string name = config::lower(line.substr(0, line.find(':')));
    if (name.size() == line.size())
      throw Fault("with RawRequest, the document must begin with headers");
    if (name != "content-length") request.headers.emplace_back(line);
  }
}

void reply_with(Call& call, const HttpRequest& request, HttpResponse response) {
  const std::string code = std::to_string(response.status);
  if (response.status >= 400 && call.flag("FaultOnErrorStatus", true)) {
    const std::string report = response.body.substr(0, reported_body_bytes);
    if (response.status >= 500 || response.status == 408 || response.status == 429)
      throw PassingFault(code, report);
    throw Fault(code, report);
  }
  call.remark = fmt::format("{} gave {}", request.method, code);
  const xml::Element status = call.reply.root().add("ServerResponse");
  status.add("Code", code);
  if (!response.location.empty()) status.add("Location", xml::printable(response.location));
  if (call.flag("RawResponse", false)) response.body.insert(0, response.head);
  call.reply_document({"", xml::printable(response.type), Bytes(std::move(response.body))});
}

void send(Call& call, const std::string& method) {
  const Session session = open_session(call);
  const std::string uri = call.text("URI", "/");
  const double seconds = call.number("ResponseTimeout", 0, 1e6).value_or(0);
  const std::chrono::duration<double> timeout(seconds > 0 ? seconds : default_timeout_seconds);
  HttpRequest request{.method = method,
                      // The slash keeps a value from changing the host.
                      .url = session.get("origin") + (uri.starts_with('/') ? "" : "/") +
                             url::escape(uri, "/?&=%+:@,;!$'()*[]"),
                      .login = session.get("login"),
                      .ca_file = session.get("ca"),
                      .certificate_file = session.get("certificate"),
                      .cookies = session.get("cookies"),
                      .deadline = std::min(call.context.deadline,
                                           Clock::now() + std::chrono::ceil<Duration>(timeout)),
                      .stop = call.context.stop};
  request.has_body = method == "POST" || method == "PUT" || method == "PATCH";
  const bool is_raw = call.flag("RawRequest", false);
  Document document;
  if ((request.has_body || is_raw) && !call.primary_id().empty()) document = call.primary();
  request.body = document.content.view();
  if (is_raw) take_raw_headers(request);
  if (!is_raw && request.has_body)
    request.headers.push_back("Content-Type: " +
                              (document.type.empty() ? "application/octet-stream" : document.type));
  if (const std::string cookie = call.text("Cookie"); !cookie.empty())
    request.headers.push_back("Cookie: " + cookie);
  HttpResponse response = perform(request);
  session.set("cookies", response.cookies);
  reply_with(call, request, std::move(response));
}

}  // namespace

void http_begin(Call& call) {
  const std::string origin = origin_of(call);
  const std::string ca_file = certificate_file(call, "CACertificateId");
  const std::string certificate = certificate_file(call, "SystemCertificateId");
  const std::string token = call.data.unique_id();
  const Session session(call, token);
  session.set("origin", origin);
  session.set("ca", ca_file);
  session.set("certificate", certificate);
  if (const std::string user = call.text("RemoteUserId"); !user.empty())
    session.set("login", user + ":" + call.exact("RemotePasswd").value_or(""));
  call.reply.root().add("SessionToken", token);
  call.reply.root().add("SessionBeginTime", std::to_string(call.data.now()));
}

void http_get(Call& call) {
  send(call, "GET");
}

void http_post(Call& call) {
  send(call, "POST");
}

void http_method(Call& call) {
  call.required("MethodType");
  std::string method =
      call.choice("MethodType", {"get", "post", "put", "patch", "delete", "head", "options"});
  for (char& c : method) c = static_cast<char>(std::toupper(c));
  send(call, method);
}

// A fault handler often ends a session that never began, which must not be a second fault.
void http_end(Call& call) {
  const Session session(call, call.text("SessionToken"));
  for (const char* part : Session::parts) session.set(part, "");
  call.reply.root().add("SessionEndTime", std::to_string(call.data.now()));
}

}  // namespace covey::process::services
