#include "faults.h"
#include "properties_folder.h"

using namespace covey::config;

TEST_CASE_FIXTURE(PropertiesFolder, "a template's conditions choose its lines") {
  write("sandbox.cfg", "BIG=true\nVENDOR=DB2\nEMPTY=");
  write("noapp.properties.in", R"(#::::: This is a comment.
#: So is this.
#:ifdef BIG  # the large host
a=big
  #:ifndef EMPTY
b=unset
  #:else
b=set
  #:endif EMPTY
#:else
a=small
#:ifdef BIG
c=nested
#:else
c=nested else
#:endif
#:endif
#:if VENDOR oracle
d=oracle
#:else
#:if VENDOR db2
d=db2
#:endif
#:endif
stack=TCP:\
#:ifdef TINY
  PING:\
#:else
  TCPPING:\
#:endif
  FD
)");
  Settings keys = load();
  CHECK(keys.text("a") == "big");
  CHECK(keys.text("b") == "set");
  CHECK_FALSE(keys.has("c"));
  CHECK(keys.text("d") == "db2");
  CHECK(keys.text("stack") == "TCP:TCPPING:FD");
  CHECK(report_on(keys, "d").where.ends_with(":22"));
  CHECK(report_on(keys, "#:ifdef TINY").kind() == KeyKind::irrelevant);
  CHECK(report_on(keys, "BIG").kind() == KeyKind::honoured);
  CHECK(load({{"TINY", "1"}}).text("stack") == "TCP:PING:FD");
}

TEST_CASE_FIXTURE(PropertiesFolder, "a template that cannot be followed gives no key") {
  write("sandbox.cfg", "A=1");
  std::string deep;
  for (int i = 0; i < 65; ++i) deep += "#:ifdef A\n";
  const std::pair<std::string, const char*> cases[] = {
      {"#:ifdef B\nk=1\n", "#:ifdef B in line 1 has no #:endif"},
      {"k=1\n#:endif\n", "#:endif in line 2 follows no #:if"},
      {"k=\n#:else\n", "follows no #:if"},
      {"#:ifdef A\nk=1\n#:else\n#:else\n#:endif", "is the second"},
      {"#:ifdef B\n#:elif A 1\nk=1\n#:endif", "#:elif A 1 in line 2 is none of"},
      {"#:ifdef B\n#:else ifdef C\nk=1\n#:endif", "is none of"},
      {"#:ifdef\nk=1\n#:endif", "is none of"},
      {"#:define B\nk=1", "is none of"},
      {deep + "k=1", "nested over 64 deep"}};
  for (const auto& one : cases) {
    write("noapp.properties.in", one.first);
    Settings keys = load();
    CHECK_NOTHROW(keys.check());
    keys.text("k");
    CHECK_REFUSED(keys.check(), one.second);
  }
}

TEST_CASE_FIXTURE(PropertiesFolder, "a template is left out beside its generated file") {
  write("noapp.properties.in", "a=template\nb=template\n#:ifdef UNCLOSED");
  write("noapp.properties", "a=generated");
  const std::string file = path + "/noapp.properties";
  for (Settings keys : {load(), Settings::load({file, file + ".in"}, {})}) {
    CHECK(keys.text("a") == "generated");
    CHECK_FALSE(keys.has("b"));
    CHECK(report_on(keys, "the file").where == file + ".in");
  }
  CHECK(Settings::load({file + ".in"}, {}).has("b"));
}

TEST_CASE_FIXTURE(PropertiesFolder, "a template is filled from the tuning file and the sandbox") {
  write("tuning.properties", "GLOBAL_THREADLIMIT=12\nNOAPP.MAX_POOL_SIZE_2=3\nQ=1");
  write("sandbox.cfg", "Q=2\nUNUSED=1");
  write("noapp.properties.in",
        "MaxThreads=&GLOBAL_THREADLIMIT;\nMaxPoolSize.&Q;=&NOAPP.MAX_POOL_SIZE_2;");
  Settings keys = load();
  CHECK(keys.integer("MaxThreads", 0) == 12);
  CHECK(keys.integer("MaxPoolSize.2", 0) == 3);
  CHECK(report_on(keys, "GLOBAL_THREADLIMIT").kind() == KeyKind::honoured);
  CHECK(report_on(keys, "UNUSED").kind() == KeyKind::irrelevant);
  CHECK_FALSE(keys.has("UNUSED"));
}

TEST_CASE_FIXTURE(PropertiesFolder, "a condition that nothing can decide is reported") {
  const std::string text = "#:ifdef BIG\na=1\n#:else\na=2\n#:endif";
  write("noapp.properties.in", text);
  CHECK(load().integer("a", 0) == 2);
  CHECK(report_on(load(), "sandbox.cfg").kind() == KeyKind::not_carried_over);
  write("noapp.properties", text);
  CHECK(report_on(load(), "#:ifdef BIG").kind() == KeyKind::not_carried_over);
}

TEST_CASE_FIXTURE(PropertiesFolder, "an edit of a template that is not read is reported") {
  write("sandbox.cfg", "PORT=2");
  write("noapp.properties.in",
        "store.url=memory\nadded=1\nstep.new.command=true\nmoved=&PORT;\nsame=0\nsame=1\nunread=1\n"
        "overridden=1\nunfilled=&UNSET;\n#:ifdef UNSET\nnode.site=a\n#:endif");
  write("noapp.properties", "moved=1\nsame=1\nunread=2\noverridden=2\nunfilled=1");
  write("broken.properties.in", "a=\\u");
  write("broken.properties", "");
  Settings keys = load({{"overridden", "3"}});
  for (const char* key :
       {"store.url", "added", "moved", "same", "overridden", "unfilled", "node.site"})
    keys.text(key);
  std::vector<std::string> lost;
  for (const KeyReport& key : keys.report()) {
    if (key.kind() == KeyKind::not_carried_over) lost.push_back(key.key);
  }
  // The first is the generated file's unknown key, which is not named again for the template.
  CHECK(lost == std::vector<std::string>{"unread", "added", "step.new.command", "moved"});
  CHECK_FALSE(keys.has("added"));
  CHECK_REFUSED(keys.check(), "store.url is wrong: the file made from this template");
}

TEST_CASE_FIXTURE(PropertiesFolder, "a template's name is refused as a value outside a template") {
  write("customer_overrides.properties", "node.name=&NODE_NAME;\nunread=&DB_USER;");
  Settings keys = load();
  CHECK_NOTHROW(keys.check());
  keys.text("node.name");
  CHECK_REFUSED(keys.check(), "node.name is wrong: only a .in template");
}

TEST_CASE_FIXTURE(PropertiesFolder,
                  "a template that agrees with its generated file loses nothing") {
  const std::string stacks =
      "dynamic.cluster.enable=true\nproperty_string=UDP\ndynamic.cluster.property_string=TCP";
  write("jgroups_cluster.properties.in", stacks);
  write("jgroups_cluster.properties", stacks);
  Settings keys = load();
  CHECK(keys.verbatim("property_string") == "TCP");
  for (const KeyReport& key : keys.report()) CHECK(key.kind() != KeyKind::not_carried_over);
}
