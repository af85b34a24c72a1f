#include "process/xml/stylesheet.h"

#include <fmt/core.h>
#include <libxslt/documents.h>
#include <libxslt/security.h>
#include <libxslt/transform.h>
#include <libxslt/variables.h>
#include <libxslt/xsltutils.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>

#include "config/text.h"
#include "process/files.h"
#include "process/xml/strings.h"
#include "process/xml/tree.h"
#include "url/url.h"

namespace covey::process::xml {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_input_bytes = std::size_t{64} << 20;
constexpr unsigned long most_instructions = 100'000'000;
constexpr std::size_t kept_message_bytes = 2000;

/// libxslt would pass over what later versions have added, and give less output.
Document checked_version(Document stylesheet) {
  const std::string version =
      Element(xmlDocGetRootElement(stylesheet.get())).attribute("version").value_or("1.0");
  if (version.starts_with("1")) return stylesheet;
  throw Fault("only XSLT 1.0 is run, and the stylesheet's version is " + config::excerpt(version));
}

/// libxslt has one loader and one error handler for the whole program. While one of these exists,
/// they serve it on its thread, and otherwise they pass on to what the application had.
class Sandbox {
 public:
  explicit Sandbox(fs::path folder) : folder_(std::move(folder)) {
    static const bool installed = install();
    current = installed ? this : nullptr;
    xmlSetGenericErrorFunc(nullptr, report);
  }
  ~Sandbox() {
    xmlSetGenericErrorFunc(thread_context_, thread_handler_);
    current = nullptr;
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  [[noreturn]] void fail(const std::string& what) const {
    throw Fault(
        fmt::format("{}: {}", what, printable(config::join(config::split(messages, "\n"), "; "))));
  }

  std::string messages;
  bool has_loaded = false;
  bool has_refused = false;

 private:
  static bool install() {
    other_loader = xsltDocDefaultLoader;
    other_handler = xsltGenericError;
    xsltSetLoaderFunc(load);
    xsltSetGenericErrorFunc(xsltGenericErrorContext, report);
    return true;
  }

  // NOLINTNEXTLINE(cert-dcl50-cpp): libxslt's type of handler
  [[gnu::format(printf, 2, 3)]] static void report(void* context, const char* format, ...) {
    std::array<char, 1024> text{};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    if (current == nullptr) return other_handler(context, "%s", text.data());
    if (current->messages.size() < kept_message_bytes) current->messages += text.data();
  }

  static xmlDoc* load(const xmlChar* uri, xmlDict* dict, int options, void* context,
                      xsltLoadType type) {
    if (current == nullptr) return other_loader(uri, dict, options, context, type);
    try {
      const fs::path file = weakly_canonical(fs::path(url::unescape(std::string(view(uri)))));
      if (std::ranges::mismatch(current->folder_, file).in1 != current->folder_.end())
        throw Fault("it is outside the stylesheet's folder");
      current->has_loaded = true;
      Document document =
          parse_document(read_file(file, max_input_bytes), std::string(view(uri)).c_str());
      return (type == XSLT_LOAD_DOCUMENT ? std::move(document)
                                         : checked_version(std::move(document)))
          .release();
    } catch (const std::exception& error) {
      current->has_refused = true;
      current->messages += fmt::format("{} cannot be read: {}\n", view(uri), error.what());
      return nullptr;
    }
  }

  static inline thread_local Sandbox* current = nullptr;
  static inline xsltDocLoaderFunc other_loader = nullptr;
  static inline xmlGenericErrorFunc other_handler = nullptr;

  const fs::path folder_;
  void* const thread_context_ = xmlGenericErrorContext;
  const xmlGenericErrorFunc thread_handler_ = xmlGenericError;
};

xsltSecurityPrefs* no_writes_or_network() {
  static xsltSecurityPrefs* const rules = [] {
    xsltSecurityPrefs* const made = allocated(xsltNewSecurityPrefs());
    for (const auto option : {XSLT_SECPREF_WRITE_FILE, XSLT_SECPREF_CREATE_DIRECTORY,
                              XSLT_SECPREF_READ_NETWORK, XSLT_SECPREF_WRITE_NETWORK})
      xsltSetSecurityPrefs(made, option, xsltSecurityForbid);
    return made;
  }();
  return rules;
}

}  // namespace

Stylesheet::Stylesheet(const fs::path& file) : folder_(canonical(file.parent_path())) {
  const std::string place = url::escape((folder_ / file.filename()).string(), "/");
  Document source =
      checked_version(parse_document(read_file(file, max_input_bytes), place.c_str()));
  const Sandbox sandbox(folder_);
  compiled_.reset(xsltParseStylesheetDoc(source.get()), xsltFreeStylesheet);
  if (compiled_) std::ignore = source.release();  // The stylesheet owns it now.
  if (!compiled_ || compiled_->errors > 0 || sandbox.has_refused)
    sandbox.fail(file.filename().string() + " is no valid XSLT 1.0");
  includes_others_ = sandbox.has_loaded;
}

std::string Stylesheet::media_type() const {
  if (compiled_->mediaType != nullptr) return std::string(view(compiled_->mediaType));
  const std::string_view method = view(compiled_->method);
  return method == "text" ? "text/plain" : method == "html" ? "text/html" : "text/xml";
}

std::string Stylesheet::apply(std::string_view input,
                              const std::map<std::string, std::string>& parameters) const {
  if (input.size() > max_input_bytes)
    throw Fault(fmt::format("XSLT takes documents of up to {} MiB", max_input_bytes >> 20));
  const Document source = parse_document(input);
  const Sandbox sandbox(folder_);
  const std::unique_ptr<xsltTransformContext, void (*)(xsltTransformContext*)> transform(
      allocated(xsltNewTransformContext(compiled_.get(), source.get())), xsltFreeTransformContext);
  transform->opLimit = transform->xpathCtxt->opLimit = most_instructions;
  xsltSetCtxtSecurityPrefs(no_writes_or_network(), transform.get());
  for (const auto& [name, value] : parameters)
    xsltQuoteOneUserParam(transform.get(), chars(name.c_str()), chars(value.c_str()));
  const Document result(xsltApplyStylesheetUser(compiled_.get(), source.get(), nullptr, nullptr,
                                                nullptr, transform.get()));
  if (!result || transform->state != XSLT_STATE_OK || sandbox.has_refused)
    sandbox.fail("the transformation has failed");
  xmlChar* bytes = nullptr;
  int size = 0;
  if (xsltSaveResultToString(&bytes, &size, result.get(), compiled_.get()) != 0)
    sandbox.fail("the transformation's result cannot be written");
  const std::unique_ptr<xmlChar, xmlFreeFunc> owner(bytes, xmlFree);
  return size > 0
             ? std::string(reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(size))
             : "";
}

}  // namespace covey::process::xml
