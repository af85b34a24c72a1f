#pragma once

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "store/store.h"
#include "support/databases/databases.h"

namespace covey::store {

/// Makes the calling test run once for each kind of store, and returns a new store's URL.
inline std::string each_store(bool with_memory = true) {
  std::string kind;
  if (with_memory) {
    SUBCASE("memory") kind = "memory";
  }
  SUBCASE("sqlite") kind = "sqlite";
  SUBCASE("postgres") kind = "postgres";
  return test::fresh_store(kind);
}

inline std::string each_database() {
  return each_store(false);
}

inline Submission submission(const std::string& document = "text", const std::string& key = "") {
  return {.instance = {.process = "order", .key = key, .owner = "a"}, .document = Bytes(document)};
}

template <typename Work>
std::string message_of(const Work& work) {
  try {
    work();
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "no ConfigError";
}

/// A store with short ways to do one thing at a time.
struct TestStore : Store {
  explicit TestStore(const std::string& url) : Store({.url = url, .timeout = patience}) {}

  static constexpr Duration patience = std::chrono::seconds(60);

  Outcome offer(Submission item) {
    Transaction transaction{.submissions = {std::move(item)}};
    return commit(transaction).submissions.at(0);
  }
  Instance add(Submission item = submission()) { return offer(std::move(item)).instance; }
  Instance add(Instance row) { return add(Submission{std::move(row), Bytes("text")}); }

  Outcome apply(Change change) {
    Transaction transaction{.changes = {std::move(change)}};
    return commit(transaction).changes.at(0);
  }
  Instance move(Instance row, State state) {
    row.state = state;
    return apply({row}).instance;
  }

  std::string text(DocumentId id) {
    const auto found = documents({&id, 1}).at(0);
    return found ? std::string(found->view()) : "(gone)";
  }
  std::vector<InstanceId> ids(const Filter& filter, const Page& page = {}) {
    std::vector<InstanceId> found;
    for (const Instance& row : list(filter, page)) found.push_back(row.id);
    return found;
  }
};

using Ids = std::vector<InstanceId>;

}  // namespace covey::store
