#pragma once

#include "store/plugin_tables.h"
#include "store/sql/database.h"

namespace covey::store {

class SqlPluginTables final : public PluginTables {
 public:
  using Run = std::function<void(const sql::Database::Work&)>;

  /// `read` may skip its work if the tables do not exist yet. `write` runs it in a transaction.
  SqlPluginTables(Run read, Run write) : read_(std::move(read)), write_(std::move(write)) {}

  void put(const Plugin& plugin, std::string_view library) override;
  bool erase(const std::string& name) override;
  std::vector<Plugin> list() override;
  std::optional<std::string> library(const Plugin& plugin) override;
  void report(const PluginReport& report) override;
  std::vector<PluginReport> reports() override;

 private:
  const Run read_;
  const Run write_;
};

}  // namespace covey::store
