#include "config/written_stack.h"

#include "config/text.h"
#include "faults.h"

using namespace covey::config;

namespace {

/// The stack in one canonical spelling.
std::string respelled(std::string_view text, const Variables& variables = {}) {
  std::string result;
  for (const WrittenLayer& layer : read_stack(text, variables).layers) {
    result += layer.name + "{";
    for (const WrittenAttribute& attribute : layer.attributes) {
      result += attribute.name + "=" + attribute.value + "|";
    }
    result += layer.nested + "}";
  }
  return result;
}

}  // namespace

TEST_CASE("a property string reads the same however it was pasted") {
  for (const char* text :
       {"TCP(a=h[1],i[2];b=x:y):GMS", "TCP (a = h[1],\n  i[2] ;; b=x:y;) : GMS():",
        "# remark\r\nTCP(a=h[1],\\\r\n i[2];b=x:y):\\ \r\n GMS\r\n",
        "\"TCP(a=h[1],i[2];b=x:y):GMS\"", R"(TCP(a\=h[1],i[2];b\=x\:y)\:GMS)",
        "TCP(a=h[1],i[2];\u00a0b=${none:x:y}):GMS"}) {
    CAPTURE(text);
    CHECK(respelled(text) == "TCP{a=h[1],i[2]|b=x:y|}GMS{}");
  }
}

TEST_CASE("a value may hold spaces and parentheses, or anything inside quotes") {
  CHECK(respelled(R"x(A(p=/my files/x;r=(a|b).*;s="x;y)"))x") ==
        "A{p=/my files/x|r=(a|b).*|s=x;y)|}");
}

TEST_CASE("a variable's value cannot add attributes") {
  CHECK(respelled("A(p=${v})", {{"v", "1;q=2):B("}}) == "A{p=1;q=2):B(|}");
}

TEST_CASE("a stack may be pasted from Java source") {
  CHECK(respelled("\"UDP(a=1+1;\" +\n  \"b=x\"\n + \"y):\"+\"PING\";") ==
        respelled("UDP(a=1+1;b=xy):PING"));
}

TEST_CASE("the name of JGroups' own file leads to the preset") {
  CHECK_REFUSED(covey::config::read_stack("tcp.xml", {}), "use the preset tcp");
}

TEST_CASE("slips in a property string are named with their position") {
  CHECK_REFUSED(respelled("UDP(a=239.1.2.3:b=1)"), "none between a and b");
  CHECK_REFUSED(respelled("UDP:\n  FD(a=1)GMS"), "stack:2:10: a ':' is missing between FD and GMS");
  CHECK_REFUSED(respelled("GMS(a=true,b=1)"), "stack:1:12: attributes are separated by ';'");
  CHECK_REFUSED(respelled("GMS(a=true\n b=1)"), "none between a and b");
  CHECK_REFUSED(respelled("UDP(a=1:GMS(b=2)"), "stack:1:4: the '(' of UDP is not closed");
  CHECK_REFUSED(respelled("UDP(a)"), "stack:1:5: expected name=value");
  CHECK_REFUSED(respelled("UDP(a=${b)"), "closing '}'");
  CHECK_REFUSED(respelled("UDP;PING"), "expected ':' after UDP, not ';'");
  CHECK_REFUSED(respelled("connect=UDP"), "remove 'connect='");
  CHECK_REFUSED(respelled(" "), "names no protocol");
  CHECK_REFUSED(respelled("no/such.xml"), "cannot read no/such.xml: No such file");
}

TEST_CASE("XML gives protocols, attributes and nested elements") {
  CHECK(respelled(R"(<?xml version="1.0"?><!-- x --><Config xmlns="urn:org:jgroups">
                     <A p='a &amp; ${v}'/><B><c d="${v}"/></B></Config>)",
                  {{"v", "<"}}) == R"(A{p=a & <|}B{<c d="&lt;"/>})");
}

TEST_CASE("faulty XML is named with its position") {
  CHECK_REFUSED(respelled("<config>\n<A>\n</config>"), "stack:3:3: malformed XML");
  CHECK_REFUSED(respelled("<stacks/>"), "the root element is <stacks>");
  CHECK_REFUSED(respelled("<config><A/></config><AUTH/>"), "after the end of <config>");
  CHECK_REFUSED(respelled("<config><A/>AUTH x='1'/></config>"), "text outside an element");
  CHECK_REFUSED(respelled("<config><include file='absent.xml'/></config>"), "absent.xml");
}

TEST_CASE("stacks have limits") {
  const auto repeated = [](std::string_view piece, std::size_t count) {
    return join(std::vector(count, std::string(piece)), "");
  };
  CHECK_REFUSED(respelled(std::string(max_stack_bytes + 1, 'A')), "larger than the limit");
  CHECK_REFUSED(respelled("/dev/zero"), "larger than the limit");
  CHECK_REFUSED(respelled(repeated("A:", max_layers + 1)), "over 128 protocols");
  CHECK_REFUSED(respelled("A(" + repeated("a=1;", max_attributes + 1) + ")"),
                "over 512 attributes");
  CHECK_REFUSED(respelled("A(a=" + repeated("${a:", 20) + repeated("}", 20) + ")"), "nested over");
  const std::string deep = repeated("<a>", 50'000) + repeated("</a>", 50'000);
  CHECK(read_stack("<config>" + deep + "</config>", {}).layers.size() == 1);
}
