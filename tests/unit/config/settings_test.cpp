#include "config/settings.h"

#include "config/text.h"
#include "faults.h"
#include "properties_folder.h"

using namespace covey::config;

namespace {

Settings settings_from(std::string_view text) {
  return Settings(parse_properties(text, "f"));
}

}  // namespace

TEST_CASE("Java's properties syntax is read in full") {
  const auto properties = parse_properties(R"(# one \
a=1
  ! two
b : x\
    # y\\
c	  \ 3=\u00e9\ud83d\ude00\t\q
d\ \=e
)",
                                           "f");
  std::string all;
  for (const Property& entry : properties) {
    all += entry.where() + "<" + entry.key + "><" + entry.value + ">";
  }
  CHECK(all == "f:2<a><1>f:4<b><x# y\\>f:6<c>< 3=\xc3\xa9\xf0\x9f\x98\x80\tq>f:7<d =e><>");
  CHECK_REFUSED(parse_properties("\npath=C:\\users", "f"), "f:2: \\u needs four hex digits");
}

TEST_CASE("a blank after a continuation mark does not cut the value short") {
  CHECK(settings_from("stack=UDP:\\ \n  ENCRYPT  \n").text("stack") == "UDP:ENCRYPT");
}

TEST_CASE("a number or a boolean may carry a remark, and text keeps it") {
  Settings settings =
      settings_from("a=20   # remark\nb=20% ! remark\nc=TRUE #x\nd=x # y\ne=2s\nf=");
  CHECK(settings.integer("a", 0) == 20);
  CHECK(settings.decimal("b", 0, 0, 100) == 20);
  CHECK(settings.boolean("c", false));
  CHECK(settings.text("d") == "x # y");
  CHECK(report_of(settings).find("d is honoured: '#' and what follows") != std::string::npos);
  CHECK(settings.duration("e", {}) == std::chrono::seconds(2));
  CHECK(settings.size("f", 7) == 7);
  CHECK_NOTHROW(settings.check());
}

TEST_CASE("a no-break space is a space") {
  CHECK(settings_from("\u00a0n\u00a0=\u00a08\u00a0").integer("n", 0) == 8);
}

TEST_CASE("a key's boolean may be Y or N") {
  CHECK(settings_from("a=Y # remark").boolean("a", false));
  CHECK_FALSE(settings_from("a=n").boolean("a", true));
}

TEST_CASE("each key is honoured, ignored or wrong") {
  Settings settings = settings_from(
      "MaxThreads=2\nnoapp.MaxThreads=${n}\nn=4\nweight=heavy\nnode.nmae=a\nOther=1\nyfs.yfs.x=1");
  CHECK(settings.integer("MaxThreads", 1) == 4);
  CHECK(settings.integer("weight", 3) == 3);
  CHECK(settings.text("node.name", "me") == "me");
  CHECK(settings.has("yfs.x"));
  settings.ignore("yfs.x", "no broker");
  settings.reject("needed", "it is missing");
  CHECK(report_of(settings) == R"(f:1: MaxThreads is ignored: overridden at f:2
f:2: noapp.MaxThreads is honoured
f:3: n is honoured: as a variable
f:4: weight is wrong: 'heavy' is not a whole number
f:5: node.nmae is wrong: Covey has no such setting; did you mean node.name?
f:6: Other is ignored: Covey has no such setting
f:7: yfs.yfs.x is ignored: no broker
default: needed is wrong: it is missing
)");
  CHECK_REFUSED(settings.check(), "f:4: weight is wrong");
}

TEST_CASE("variables and files are filled in, and one that is unset is refused") {
  const PropertiesFolder folder;
  folder.write("token", "from a file\r\n");
  Settings settings = settings_from("dir=" + folder.path + R"(
a=${file:${dir}/token}
b=<${a}> ${COVEY_TEST_UNSET:else} $${kept}
unset=${COVEY_TEST_UNSET}
absent=${file:${dir}/none}
ping=${pong}
pong=${ping}
)");
  CHECK(settings.text("b") == "<from a file> else ${kept}");
  CHECK(settings.verbatim("a") == "${file:${dir}/token}");
  for (const char* key : {"unset", "absent", "ping"})
    CHECK(settings.text(key, "fallback") == "fallback");
  CHECK_REFUSED(settings.check(), "unset is wrong: ${COVEY_TEST_UNSET} is not set");
  CHECK_REFUSED(settings.check(), "absent is wrong");
  CHECK_REFUSED(settings.check(), "in a circle");
}

TEST_CASE("effective settings hide secrets") {
  Settings settings = settings_from("admin.token=t\nstore.url=postgresql://u:p@h/d");
  CHECK(settings.text("admin.token") == "t");
  settings.text("store.url");
  CHECK(std::get<std::string>(settings.effective().at("admin.token")) == "****");
  CHECK(std::get<std::string>(settings.effective().at("store.url")) == "postgresql://u:****@h/d");
}

TEST_CASE("dynamic.cluster.enable chooses the dynamic stacks") {
  const std::string stacks = "property_string=udp\ndynamic.cluster.property_string=tcp\n";
  CHECK(settings_from(stacks).text("property_string") == "udp");
  Settings dynamic = settings_from(stacks + "jgroups_cluster.dynamic.cluster.enable=true");
  CHECK(dynamic.text("property_string") == "tcp");
  CHECK(
      report_of(dynamic).starts_with("f:1: property_string is ignored: overridden at f:2\n"
                                     "f:2: dynamic.cluster.property_string is honoured\n"));
}

TEST_CASE_FIXTURE(PropertiesFolder, "a Sterling folder is applied in Sterling's order") {
  write("customer_overrides.properties", "noapp.a=override\nnoapp.e=override");
  write("noapp.properties", "a=base\nb=base\nc=base");
  write("noapp.properties.in", "c=template");
  write("noapp.properties_platform_ifcresources_ext.in", "a=ext\nb=ext\nd=&PORT;;&amp;");
  write("noapp.properties.bak", "c=backup");
  write("sandbox.cfg", "PORT=9000");
  write("zz.properties", "a=last");
  Settings settings = Settings::load({path}, {{"e", "define"}});
  CHECK(settings.text("a") == "override");
  CHECK(settings.text("b") == "ext");
  CHECK(settings.text("c") == "base");
  CHECK(settings.text("d") == "9000;&amp;");
  CHECK(settings.text("e") == "define");
}

TEST_CASE_FIXTURE(PropertiesFolder, "a key that its template leaves unfilled is wrong") {
  write("noapp.properties.in", "unread=&OTHER;\nnode.name=n&NODE_NAME;");
  Settings settings = Settings::load({path}, {});
  CHECK_NOTHROW(settings.check());
  settings.text("node.name");
  CHECK_REFUSED(settings.check(), ":2: node.name is wrong: &NODE_NAME; is not set in the sandbox");
}

TEST_CASE_FIXTURE(PropertiesFolder, "a key that a stack's file names is honoured") {
  write("stack.xml", R"(<config><TCP bind_port="${port:1}"/></config>)");
  Settings settings = settings_from("port=2\nproperty_string=" + path + "/stack.xml");
  settings.text("property_string");
  CHECK(report_of(settings).starts_with("f:1: port is honoured: as a variable"));
}

TEST_CASE_FIXTURE(PropertiesFolder, "a path that gives no settings is refused") {
  CHECK_REFUSED(Settings::load({path}, {}), "holds no .properties file");
  CHECK_REFUSED(Settings::load({path + "/absent"}, {}), "No such file");
  CHECK_REFUSED(Settings::load({"/dev/zero"}, {}), "larger than the limit");
}

TEST_CASE("a key that a later line overrides is reported with a typed reason") {
  Settings keys(parse_properties("MaxThreads=1\nMaxThreads=2\nunheard.of=3", "f"));
  CHECK(keys.integer("MaxThreads", 0) == 2);
  const std::vector<KeyReport> report = keys.report();
  REQUIRE(report.size() == 3);
  CHECK(report[0].code == KeyReason::overridden);
  CHECK(report[1].code == KeyReason::other);
  CHECK(report[2].code == KeyReason::unknown);
}
