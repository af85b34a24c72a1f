#include "faults.h"
#include "properties_folder.h"

using namespace covey::config;

TEST_CASE_FIXTURE(PropertiesFolder, "each layer of a Sterling folder beats those below it") {
  write("tuningFormulas.properties", "GLOBAL_THREADLIMIT=PROCESSORS*4");
  int threads = 0;
  for (const auto& [file, key] :
       {std::pair("tuningDefaults.properties", "GLOBAL_THREADLIMIT"),
        std::pair("tuning.properties", "GLOBAL_THREADLIMIT"),
        std::pair("noapp.properties", "MaxThreads"),
        std::pair("noapp.properties_platform_ifcresources_ext", "MaxThreads"),
        std::pair("zz.properties", "MaxThreads"),
        std::pair("system_overrides.properties", "noapp.MaxThreads"),
        std::pair("customer_overrides.properties", "tuning.GLOBAL_THREADLIMIT")}) {
    write(file, std::string(key) + "=" + std::to_string(++threads));
    CHECK(load().integer("MaxThreads", 0) == threads);
  }
  CHECK(load({{"GLOBAL_THREADLIMIT", "20"}}).integer("MaxThreads", 0) == 20);
  CHECK(load({{"MaxThreads", "20"}, {"jppf.processing.threads", "3"}}).integer("MaxThreads", 0) ==
        20);
  write("later/tuning.properties", "GLOBAL_THREADLIMIT=30");
  CHECK(Settings::load({path, path + "/later"}, {}).integer("MaxThreads", 0) == 30);
}

TEST_CASE_FIXTURE(PropertiesFolder, "a tuning value that the noapp file contradicts is reported") {
  write("tuning.properties", "GLOBAL_THREADLIMIT=9\nSWITCH_INTERVAL=5\nNOAPP.MAX_POOL_SIZE_1=2");
  write("noapp.properties", "MaxThreads=8\nnoapp.SWITCH_INTERVAL=6\nMaxPoolSize.1=2");
  Settings keys = load();
  CHECK(keys.integer("SWITCH_INTERVAL", 0) == 6);
  CHECK(report_on(keys, "GLOBAL_THREADLIMIT").kind() == KeyKind::not_carried_over);
  CHECK(report_on(keys, "NOAPP.MAX_POOL_SIZE_1").kind() == KeyKind::irrelevant);
}

TEST_CASE_FIXTURE(PropertiesFolder, "a tuning name is a variable too") {
  write("a.properties", "MaxThreads=1${GLOBAL_THREADLIMIT}\nGLOBAL_THREADLIMIT=6");
  Settings keys = load();
  CHECK(keys.integer("MaxThreads", 0) == 16);
  CHECK(report_on(keys, "GLOBAL_THREADLIMIT").kind() == KeyKind::honoured);
}

TEST_CASE_FIXTURE(PropertiesFolder, "only the sandbox's NODE_NAME names the node") {
  write("a.properties", "NODE_NAME=variable");
  CHECK_FALSE(load().has("node.name"));
  write("sandbox.cfg", "NODE_NAME=node7");
  CHECK(load().text("node.name") == "node7");
  CHECK(Settings::load({path + "/sandbox.cfg"}, {}).text("node.name") == "node7");
  write("b.properties", "node.name=own-${NODE_NAME}");
  CHECK(load().text("node.name") == "own-variable");
}

TEST_CASE_FIXTURE(PropertiesFolder, "a setting that stands in the sandbox is reported") {
  write("a.properties", "");
  write("sandbox.cfg", "GLOBAL_THREADLIMIT=5");
  Settings keys = load();
  CHECK(keys.integer("MaxThreads", 1) == 1);
  CHECK(report_on(keys, "GLOBAL_THREADLIMIT").kind() == KeyKind::not_carried_over);
}

TEST_CASE_FIXTURE(PropertiesFolder, "an included file is read in its place, and only there") {
  write("config/node.properties",
        "a=node\nb=node\n#!include file config\\shared.properties\nb=after\n##!include file none\n"
        "#!include  FILE  more/with blank.conf");
  write("config/shared.properties", "a=shared\nb=shared");
  write("config/more/with blank.conf", "#!include file inner.conf");
  write("config/more/inner.conf", "\nc=inner");
  Settings keys = Settings::load({path + "/config"}, {});
  CHECK(keys.text("a") == "shared");
  CHECK(keys.text("b") == "after");
  CHECK(report_on(keys, "c").where == path + "/config/more/inner.conf:2");
}

TEST_CASE_FIXTURE(PropertiesFolder, "an include that cannot be followed is refused") {
  write("conf/two.conf", "a=1");
  write("two.conf", "a=2");
  write("conf/back.conf", "#!include file ./node.properties");
  for (int i = 0; i < 20; ++i) {
    const std::string next = std::to_string(i + 1) + "\n";
    write("conf/deep" + std::to_string(i), "#!include file deep" + next);
    const std::string wide = "#!include file wide" + next;
    write("conf/wide" + std::to_string(i), i < 12 ? wide + wide : "");
  }
  const std::pair<const char*, const char*> cases[] = {
      {"#!include file absent.conf", "node.properties:1: #!include is wrong: there is no file"},
      {"#!include file /dev/zero", "there is no file"},
      {"#!include url file:two.conf", "a url is not followed"},
      {"#!include class org.example.Source", "a class is not followed"},
      {"#!include two.conf", "is written #!include file PATH"},
      {"#!include file", "is written #!include file PATH"},
      {"#!include file two.conf", "which differ"},
      {"#!include file back.conf", "back.conf:1: #!include leads in a circle"},
      {"#!include file deep0", "nested over 16 deep"},
      {"#!include file wide0", "over 1000 files"}};
  for (const auto& one : cases) {
    write("conf/node.properties", one.first);
    CHECK_REFUSED(Settings::load({path + "/conf"}, {}).check(), one.second);
  }
}

TEST_CASE_FIXTURE(PropertiesFolder,
                  "JPPF's system properties are filled, and its scripts refused") {
  write("a.properties", "a=${sys.cores}\nb=$s{ 2 * ${a} }$\nc=$script:groovy:file{x.groovy}$");
  Settings keys = load({{"cores", "3"}});
  CHECK(keys.integer("a", 0) == 3);
  CHECK(report_on(keys, "cores").kind() == KeyKind::honoured);
  CHECK_NOTHROW(keys.check());
  keys.integer("b", 0);
  keys.text("c");
  CHECK_REFUSED(keys.check(), "b is wrong: JPPF's scripts are not run");
  CHECK_REFUSED(keys.check(), "c is wrong: JPPF's scripts are not run");
}

TEST_CASE_FIXTURE(PropertiesFolder, "a script is named also where a variable leads to it") {
  write("a.properties", "x=$s{ 4 }$\nnumber=${x}\ntext=n${x}");
  Settings keys = load();
  keys.integer("number", 0);
  keys.text("text");
  keys.check_variable("x");
  CHECK_REFUSED(keys.check(), "number is wrong: x is a script, and JPPF's scripts are not run");
  CHECK_REFUSED(keys.check(), "text is wrong: x is a script");
  CHECK_REFUSED(keys.check(), "x is wrong: JPPF's scripts are not run");
}

TEST_CASE_FIXTURE(PropertiesFolder, "a sandbox gives only the default name") {
  write("sandbox.cfg", "NODE_NAME=node1");
  write("noapp.properties.in", "node.site=&NODE_NAME;");
  CHECK(load({{"NODE_NAME", "node2"}}).text("node.name") == "node2");
  CHECK(load({{"NODE_NAME", "node2"}, {"node.name", "own"}}).text("node.name") == "own");
  write("earlier/own.properties", "node.name=own");
  const std::vector<std::string> paths{path + "/earlier", path};
  CHECK(Settings::load(paths, {}).text("node.name") == "own");
  CHECK(Settings::load(paths, {{"NODE_NAME", "node2"}}).text("node.name") == "own");
}

TEST_CASE("a backup of one of their files is left out, and reported") {
  for (const std::string name :
       {"noapp_old", "noapp - Copy (2)", "Copy of noapp", "noapp.bak2", "noapp_20190131",
        "noapp-2019-01-31", "customer_overrides_backup"}) {
    CAPTURE(name);
    const PropertiesFolder folder;
    folder.write(name + ".properties", "a=old\nb=old");
    CHECK(folder.load().text("a") == "old");
    folder.write("noapp.properties", "a=new");
    folder.write("customer_overrides.properties", "");
    Settings keys = folder.load();
    CHECK(keys.text("a") == "new");
    CHECK_FALSE(keys.has("b"));
    CHECK(report_on(keys, "the file").kind() == KeyKind::not_carried_over);
    folder.write("noapp_local.properties", "a=local");
    CHECK(folder.load().text("a") == "local");
  }
}

TEST_CASE_FIXTURE(PropertiesFolder,
                  "a key of another part that beats the scheduler's is reported") {
  write("noapp.properties", "MaxThreads=40");
  write("translator.properties", "MaxThreads=2\n");
  const auto first_kind = [&] {
    Settings keys = load();
    keys.integer("MaxThreads", 0);
    return keys.report().front().kind();
  };
  CHECK(first_kind() == KeyKind::not_carried_over);
  write("zz.properties", "MaxThreads=8");
  CHECK(first_kind() == KeyKind::irrelevant);
}

TEST_CASE_FIXTURE(PropertiesFolder, "overrides reach the names that the tuning utility shares") {
  write("tuning.properties", "SWITCH_INTERVAL=1\nMULTICAST_INTERVAL=1");
  write("zz.properties", "SWITCH_INTERVAL=2");
  write("Customer_Overrides.properties", "tuning.SWITCH_INTERVAL=3\ntuning.MULTICAST_INTERVAL=4");
  CHECK(load().integer("SWITCH_INTERVAL", 0) == 3);
  CHECK(load().integer("MULTICAST_INTERVAL", 0) == 4);
}

TEST_CASE_FIXTURE(PropertiesFolder, "JPPF's threads have an older name, and 0 for the default") {
  write("jppf-node.properties", "processing.threads = 3");
  CHECK(load().integer("MaxThreads", 7, 1) == 3);
  for (const std::string value : {"0", "-1"}) {
    write("jppf-node.properties", "jppf.processing.threads = " + value);
    Settings keys = load();
    CHECK(keys.integer("MaxThreads", 7, 1) == 7);
    CHECK(report_on(keys, "jppf.processing.threads").reason == "it gives the default");
  }
}

TEST_CASE_FIXTURE(PropertiesFolder, "what JPPF takes for a comment includes nothing") {
  write("off.conf", "a=1");
  write("node.properties", "#! include the driver's address here\n#! include file off.conf");
  CHECK_FALSE(load().has("a"));
  CHECK_NOTHROW(load().check());
  CHECK(report_on(load(), "the include").kind() == KeyKind::not_carried_over);
}
