#include "config/foreign_keys.h"
#include "config/text.h"
#include "faults.h"
#include "properties_folder.h"

using namespace covey::config;

namespace {

KeyKind kind_in(const std::string& file, const std::string& lines) {
  const PropertiesFolder folder;
  folder.write(file, lines);
  Settings keys = folder.load();
  keys.text("store.url");
  keys.text("node.name");
  keys.integer("MaxThreads", 0);
  return report_on(keys, lines.substr(0, lines.find('='))).kind();
}

}  // namespace

TEST_CASE("a foreign key matters unless its value or another key makes it harmless") {
  const std::string file = "noapp.properties";
  CHECK(kind_in(file, "Linux-64.MAX_HEAP=1920") == KeyKind::irrelevant);
  CHECK(kind_in(file, "JavaPriority.3=9") == KeyKind::not_carried_over);
  CHECK(kind_in(file, "JavaPriority.3=5  # as shipped") == KeyKind::irrelevant);
  CHECK(kind_in(file, "JavaPriority.3=") == KeyKind::irrelevant);
  CHECK(kind_in(file, "db2Pool.url=jdbc:x") == KeyKind::not_carried_over);
  CHECK(kind_in(file, "db2Pool.url=jdbc:x\nstore.url=memory") == KeyKind::irrelevant);
  CHECK(kind_in("yfs.properties", "yfs.agent.backup.qcf=Q") == KeyKind::not_carried_over);
  CHECK(kind_in("security.properties.in", "ENC_DECR_DOCS=ENC_ALL") == KeyKind::not_carried_over);
  CHECK(kind_in("security.properties.in", "ENC_DECR_DOCS=NONE") == KeyKind::irrelevant);
  CHECK(kind_in(file, "MULTICAST_NODE_PORT1=11060") == KeyKind::not_carried_over);
}

TEST_CASE("an unknown key matters unless its file is for something that Covey does not replace") {
  for (const char* file : {"mine.properties", "noapp.properties.in", "tuning.properties",
                           "customer_overrides.properties"}) {
    CHECK(kind_in(file, "unheard.of=1") == KeyKind::not_carried_over);
  }
  CHECK(kind_in("ui.properties", "unheard.of=1") == KeyKind::irrelevant);
  CHECK(kind_in("customer_overrides.properties", "ui.unheard=1") == KeyKind::irrelevant);
  CHECK(kind_in("other.properties.in", "unheard=1") == KeyKind::irrelevant);
  CHECK(kind_in("mine.properties", "NOAPP.MAX_POOL_SIZE_10=1") == KeyKind::not_carried_over);
}

TEST_CASE("nothing hides a key that looks like one of Covey's own") {
  CHECK(kind_in("other.properties.in", "nodeName=1") == KeyKind::not_carried_over);
  CHECK(kind_in("ops.properties", "MaxThreds=1") == KeyKind::not_carried_over);
  CHECK(kind_in("a.properties", "MaxPool.4=1") == KeyKind::not_carried_over);
  CHECK(kind_in("a.properties", "node1.jppf.processing.threads=1") == KeyKind::not_carried_over);
  CHECK(kind_in("noapp.properties", "nodeName=1") == KeyKind::not_carried_over);
  CHECK(kind_in("noapp.properties", "node.Name=1") == KeyKind::wrong);
  CHECK(kind_in("noapp.properties", "storeUrl=x") == KeyKind::wrong);
  CHECK(kind_in("ops.properties", "storeUrl=x") == KeyKind::wrong);
  CHECK(kind_in("ui.properties", "store.URL=x") == KeyKind::wrong);
  CHECK(kind_in("mine.properties", "store.URL=x\nnode.ignoreKeys=*") == KeyKind::wrong);
  CHECK(kind_in("ui.properties", "step.fillPool.unheard=1") == KeyKind::not_carried_over);
}

TEST_CASE("node.ignoreKeys accepts keys by their name or their file") {
  for (const std::string list : {"a, JavaPriority.*", "noapp.Java*", "mine.properties"}) {
    CHECK(kind_in("mine.properties", "noapp.JavaPriority.3=9\nnode.ignoreKeys=" + list) ==
          KeyKind::irrelevant);
  }
  CHECK(kind_in("mine.properties", "JavaPriority.3=9\nnode.ignoreKeys=Java") ==
        KeyKind::not_carried_over);
}

TEST_CASE("each row of the table is whole, and no earlier row takes its keys") {
  for (const ForeignKey& row : foreign_keys()) {
    CAPTURE(row.keys);
    CHECK((*row.setting == '\0') != (*row.reason == '\0'));
    if (*row.harmless != '\0' || *row.settled_by != '\0') CHECK(*row.advice != '\0');
    if (*row.setting != '\0') continue;
    for (const std::string& key : split(row.keys, " ")) {
      if (key.find_first_of("*?[") == std::string::npos) CHECK(find_foreign_key(key) == &row);
    }
  }
}
