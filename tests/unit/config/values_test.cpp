#include "config/values.h"

#include "config/text.h"
#include "config/variables.h"
#include "faults.h"

using namespace covey;
using namespace covey::config;

namespace {

std::string read_as(AttributeType type, std::string_view text) {
  return format_value(parse_value({.type = type}, text));
}

}  // namespace

TEST_CASE("sizes are powers of 1000, in any case") {
  CHECK(read_as(AttributeType::size, "60K") == "60000");
  CHECK(read_as(AttributeType::size, "1.5m") == "1500000");
  CHECK(read_as(AttributeType::size, "64 KiB") == "64000");
  CHECK(read_as(AttributeType::size, "1.001k") == "1001");
  CHECK_REFUSED(read_as(AttributeType::size, "5s"), "is not a size");
  CHECK_REFUSED(read_as(AttributeType::size, "3G"), "is not between 0 and 2147483647");
}

TEST_CASE("a bare time is milliseconds, and m is minutes") {
  CHECK(read_as(AttributeType::duration, "1500") == "1500");
  CHECK(read_as(AttributeType::duration, "1.5s") == "1500");
  CHECK(read_as(AttributeType::duration, "5m") == "300000");
  CHECK_REFUSED(read_as(AttributeType::duration, "300,600"), "is not a time");
}

TEST_CASE("what only looks like a number is refused") {
  for (const char* text : {"", "nan", "inf", "1e999", "1.5", "0x10", "1,000", "7 800 7801", "-1"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(read_as(AttributeType::integer, text), ConfigError);
  }
}

TEST_CASE("a boolean is true or false") {
  CHECK(read_as(AttributeType::boolean, "TRUE") == "true");
  CHECK_REFUSED(read_as(AttributeType::boolean, "yes"), "'yes' is neither true nor false");
}

TEST_CASE("host lists take IPv6, spaces and repeats") {
  CHECK(read_as(AttributeType::hosts, "a [ 1 ], ::1[2] fe80::1%eth0[3],,b,a[1],") ==
        "a[1],::1[2],fe80::1%eth0[3],b");
  for (const char* text : {"a:7800", "[::1]:7800", "a[70000]", "a[1", "a[1]b[2]", "a[]", "a;b"}) {
    CAPTURE(text);
    CHECK_REFUSED(read_as(AttributeType::hosts, text), "host[port]");
  }
}

TEST_CASE("passwords are masked in URLs, strings and XML") {
  CHECK(mask_passwords("postgresql://me:pw@db/x?sslmode=require") ==
        "postgresql://me:****@db/x?sslmode=require");
  CHECK(mask_passwords("jdbc:postgresql://db/x?password=pw&user=me") ==
        "jdbc:postgresql://db/x?password=****&user=me");
  CHECK(mask_passwords("UDP:AUTH(auth_value = a&b;x=1)") == "UDP:AUTH(auth_value =****;x=1)");
  CHECK(mask_passwords("<A b='1' auth_value='p w'/>") == "<A b='1' auth_value=****/>");
  CHECK_REFUSED(parse_value({.type = AttributeType::integer, .secret = true}, "pw"), "'****'");
}

TEST_CASE("the first variable that is set wins, then the default") {
  const Variables variables{{"b", "${c}"}, {"c", "3"}};
  CHECK(expand_variables("x${a,b:1}y${c}", variables).text == "x${c}y3");
  CHECK(expand_variables("${a: h[1],::1[2] }", variables).text == "h[1],::1[2]");
  CHECK(expand_variables("${a:${c}}", variables).text == "3");
  CHECK(expand_variables("${a}", variables).unset == "${a}");
  CHECK_REFUSED(expand_variables("${a", variables), "closing '}'");
  CHECK_REFUSED(expand_variables("${a}${a}", {{"a", std::string(max_stack_bytes, 'x')}}), "longer");
}

TEST_CASE("text is the same however it was saved") {
  using namespace std::string_literals;
  const std::string expected = "a\n\xc3\xa9";
  CHECK(decode_text("\xef\xbb\xbf"
                    "a\r\n\xc3\xa9",
                    "f") == expected);
  CHECK(decode_text("a\r\xe9", "f") == expected);
  CHECK(decode_text("\xff\xfe"
                    "a\0\n\0\xe9\0"s,
                    "f") == expected);
  CHECK(decode_text("\xfe\xff\xd8\x3d\xde\x00"s, "f") == "\xf0\x9f\x98\x80");
  CHECK(decode_text("\xc3\xa9 \xe9", "f") == "\xc3\xa9 \xc3\xa9");
  CHECK_REFUSED(decode_text("\xfe\xff\xd8\x3d", "f"), "f: is damaged UTF-16");
  CHECK_REFUSED(decode_text("\xff\xfe\x61", "f"), "f: is damaged UTF-16");
  CHECK_REFUSED(decode_text("a\0"s, "f"), "f: holds a zero byte");
}

TEST_CASE("a password is masked whole, whatever marks it holds") {
  using covey::config::mask_passwords;
  CHECK(mask_passwords("postgresql://u:a/b+c@h:1/d") == "postgresql://u:****@h:1/d");
  CHECK(mask_passwords("postgresql://h:1/d?user=a@b") == "postgresql://h:1/d?user=a@b");
  CHECK(mask_passwords("AUTH(auth_value=a(b;c)d):GMS") == "AUTH(auth_value=****):GMS");
}
