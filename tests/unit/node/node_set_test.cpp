#include "runtime/node_set.h"

#include <doctest/doctest.h>

#include "config/settings.h"
#include "covey/error.h"

namespace covey::test {
namespace {

using runtime::NodeSet;

NodeSet written_set(const std::string& text) {
  config::Settings keys(std::vector<config::Property>{{"nodes", text}});
  NodeSet set = runtime::read_node_set(keys, "nodes");
  keys.check();
  return set;
}

TEST_CASE("a node set has the named nodes and those of the named sites") {
  const NodeSet set = written_set("bravo ,site: lon,alpha, bravo,");
  CHECK(set.text() == "alpha, bravo, site:lon");
  CHECK(NodeSet(set.text()) == set);
  CHECK(set.contains("alpha", ""));
  CHECK(set.contains("other", "lon"));
  CHECK_FALSE(set.contains("lon", "alpha"));
  CHECK_FALSE(set.contains("Alpha", "nyc"));
  CHECK(written_set("").empty());
}

TEST_CASE("a node set that could match no node is refused") {
  for (const char* text : {",", "site:", "a b", "a # the first", "edge*", "caf\xe9"})
    CHECK_THROWS_AS(written_set(text), ConfigError);
  std::string many;
  for (int number = 0; number < 257; ++number) many += std::to_string(number) + ",";
  CHECK_THROWS_AS(written_set(many), ConfigError);
}

TEST_CASE("entries that no live node matches are named, with a near miss") {
  const auto unmatched = [](const char* text) {
    return runtime::unmatched_entries(NodeSet(text), {{"bravo", "lon"}, {"node1", ""}});
  };
  CHECK(unmatched("bravo, site:lon") == "");
  CHECK(unmatched("Bravo") == "no running node is named 'Bravo' (did you mean 'bravo'?)");
  CHECK(unmatched("node2") == "no running node is named 'node2'");
  CHECK(unmatched("lon") == "no running node is named 'lon' (did you mean 'site:lon'?)");
  CHECK(unmatched("Site:lon") == "no running node is named 'Site:lon' (did you mean 'site:lon'?)");
  CHECK(unmatched("site:bravo") == "no running node is on site 'bravo' (did you mean 'bravo'?)");
  CHECK(unmatched("node1, node2, site:nyc") == "no running node is named 'node2' or on site 'nyc'");
  CHECK(unmatched("a, b, c, d, e, f, g").ends_with("named 'e' or one of 2 more"));
}

}  // namespace
}  // namespace covey::test
