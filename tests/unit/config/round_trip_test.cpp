#include <doctest/doctest.h>
#include <fmt/core.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>
#include <utf8.h>

#include <sstream>

#include "config/properties.h"
#include "config/text.h"
#include "config/written_stack.h"

using namespace covey::config;

namespace {

/// A random one of `choices`, drawn so that RapidCheck can shrink it.
std::string any_of(const std::vector<std::string>& choices) {
  return *rc::gen::elementOf(choices);
}

std::u32string any_text() {
  const std::u32string alphabet = U"abZ09 \t\n\\=:#!;()<>&'u/\u00e9\u20ac\U0001f600";
  const auto codes = *rc::gen::container<std::vector<std::size_t>>(
      rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, alphabet.size())));
  std::u32string text = U"x";
  for (const std::size_t code : codes) text += alphabet[code];
  return text + U"x";
}

std::string as_utf8(const std::u32string& text) {
  return utf8::utf32to8(text);
}

std::string saved_as_property(const std::u32string& text, const std::string& line_end) {
  std::string saved;
  for (const char32_t code : text) {
    const std::string plain = as_utf8({code});
    const std::string escaped =
        code > 0xffff ? "\\ud83d\\ude00" : fmt::format("\\u{:04x}", unsigned{code});
    const bool special = code < 0x80 && !std::isalnum(static_cast<int>(code));
    saved += any_of({"", "", "", "\\" + line_end + "   "});
    saved += any_of({escaped, code == '\n' ? "\\n" : special ? "\\" + plain : plain});
  }
  return saved;
}

std::string saved_as_xml(const std::u32string& text) {
  std::string saved;
  for (const char32_t code : text) {
    const bool special = std::u32string_view(U"<&'\t\n").find(code) != std::u32string_view::npos;
    const std::string entity = fmt::format("&#{};", unsigned{code});
    saved += special ? entity : any_of({entity, as_utf8({code})});
  }
  return saved;
}

template <typename Property>
void check_seeded(Property property) {
  rc::detail::TestParams parameters;
  parameters.seed = 20;
  parameters.maxSuccess = 150;
  parameters.maxSize = 30;
  rc::detail::TestListenerAdapter silent;
  const auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters, silent);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  CHECK_MESSAGE(result.template is<rc::detail::SuccessResult>(), message.str());
}

}  // namespace

TEST_CASE("properties survive any way of saving them") {
  check_seeded([] {
    const std::u32string key = any_text(), value = any_text();
    const std::string end = any_of({"\n", "\r\n", "\r"});
    std::string file = any_of({"", "\xef\xbb\xbf"}) + any_of({"", "! remark \\" + end, end + "\t"});
    file += saved_as_property(key, end) + any_of({"=", ":", " ", " = ", "\t:"});
    file += saved_as_property(value, end) + any_of({"", "  ", end});
    const auto properties = parse_properties(decode_text(file, "f"), "f");
    RC_ASSERT(properties.size() == 1U);
    RC_ASSERT(properties[0].key == as_utf8(key));
    RC_ASSERT(properties[0].value == as_utf8(value));
  });
}

TEST_CASE("an attribute survives any way of writing it in XML") {
  check_seeded([] {
    const std::u32string value = any_text();
    const std::string gap = any_of({" ", "\r\n\t"});
    const std::string file = any_of({"", "\xef\xbb\xbf<?xml version='1.0'?>"}) + "<config>" +
                             any_of({"", "<!-- <B/> -->"}) + "<A" + gap + "p='" +
                             saved_as_xml(value) + any_of({"'/>", "'></A>"}) + gap + "</config>";
    const auto layers = read_stack(file, {}).layers;
    RC_ASSERT(layers.size() == 1U);
    RC_ASSERT(layers[0].attributes.at(0).value == as_utf8(value));
  });
}
