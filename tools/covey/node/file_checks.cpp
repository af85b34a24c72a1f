#include <fmt/core.h>

#include <filesystem>
#include <functional>

#include "config/text.h"
#include "config/values.h"
#include "covey/channel.h"
#include "http/server/server.h"
#include "node/start_checks.h"
#include "runtime/command.h"
#include "store/sql/url.h"
#include "transports/loop.h"
#include "transports/tcp/tls.h"

namespace covey::tool {
namespace {

void reject_if_it_throws(config::Settings& keys, const std::string& key,
                         const std::function<void()>& check) {
  try {
    check();
  } catch (const ConfigError& error) {
    std::string_view reason = error.what();
    if (reason.starts_with(key + ": ")) reason.remove_prefix(key.size() + 2);
    keys.reject(key, std::string(reason));
  }
}

/// A layer reads its files when it is built. So this builds it, in a channel that has no network
/// and never connects. Its values go by way of variables, which need no quoting.
void build_layer_alone(const ResolvedStack& stack, const ResolvedLayer& layer) {
  ChannelOptions options;
  options.cluster = "check";
  options.variables = stack.variables;
  options.log = [](LogLevel, std::string_view) {};
  std::vector<std::string> assignments;
  for (const Attribute& row : layer.type->attributes) {
    if (!layer.attributes.written(row.name)) continue;
    options.variables["checked." + row.name] =
        config::format_value(layer.attributes.value(row.name));
    assignments.push_back(fmt::format("{0}=${{checked.{0}}}", row.name));
  }
  options.stack =
      fmt::format("SHARED_LOOPBACK:{}({})", layer.type->name, config::join(assignments, ";"));
  const Channel channel(std::move(options));
}

void check_layer_files(const ResolvedStack& stack, const ResolvedLayer& layer) {
  const std::string& name = layer.type->name;
  if (name == "ENCRYPT" || name == "AUTH" || name == "RELAY2") build_layer_alone(stack, layer);
  if (name != "TCP" && name != "TUNNEL") return;
  if (const auto tls = TlsSettings::from(layer.attributes)) {
    Loop loop;
    const TlsCredentials credentials(loop, *tls, {});
  }
}

void check_sqlite_place(const std::string& url) {
  if (!url.starts_with("sqlite:")) return;
  const std::filesystem::path file = store::sql::sqlite_path(url);
  std::error_code ignored;
  if (std::error_code cause;
      !exists(file, cause) &&
      (cause == std::errc::filename_too_long || cause == std::errc::too_many_symbolic_link_levels))
    throw ConfigError(cause.message());
  if (is_directory(file, ignored)) throw ConfigError(file.string() + " is a folder; name a file");
  // A folder that this user cannot look into has no known status, and may do for the node's user.
  const auto folder = status(file.parent_path(), ignored);
  if (status_known(folder) && !is_directory(folder)) {
    throw ConfigError(fmt::format("there is no folder {}", file.parent_path().string()));
  }
}

void check_program(config::Settings& keys, const std::string& key, const std::string& program) {
  const bool relative = program.find('/') != std::string::npos && program.front() != '/';
  const std::string fault = runtime::program_fault(program);
  if (!fault.empty())
    keys.reject(key, fault + (relative ? "; run this check in the node's working folder" : ""));
}

/// A step that is bound to another node needs no program here.
void check_programs(config::Settings& keys, const node::Configuration& configuration) {
  for (const auto& [name, process] : configuration.catalog) {
    for (const process::StepDefinition& listed : process.steps) {
      for (const process::StepDefinition* step : {&listed, listed.on_fault.get()}) {
        if (step == nullptr || step->program.empty()) continue;
        const scheduler::Settings& own = configuration.scheduler;
        if (!listed.mandatory_nodes.allows(own.node, own.site)) continue;
        check_program(keys, "step." + step->name + ".command", step->program);
      }
    }
  }
}

}  // namespace

void check_files(config::Settings& keys, const node::Configuration& configuration,
                 const std::vector<ChannelStack>& channels) {
  check_programs(keys, configuration);
  for (const agents::AgentSettings& agent : configuration.agents) {
    if (!agent.nodes.allows(configuration.scheduler.node, configuration.scheduler.site)) continue;
    if (!agent.command.empty())
      check_program(keys, "agent." + agent.id + ".executeJob.command", agent.command.front());
    if (const std::string fault = agents::driver_fault(agent); !fault.empty())
      keys.reject("agent." + agent.id + ".database", fault);
    if (!agent.get_jobs_command.empty())
      check_program(keys, "agent." + agent.id + ".getJobs.command", agent.get_jobs_command.front());
  }
  reject_if_it_throws(keys, "store.url", [&] { check_sqlite_place(configuration.store.url); });
  reject_if_it_throws(keys, "admin.tokenFile", [&] {
    const std::string single = configuration.token.load_single();
    reject_if_it_throws(keys, "admin.tokenListFile",
                        [&] { configuration.token.load_with(single); });
  });
  if (!configuration.admin.key_file.empty()) {
    reject_if_it_throws(keys, "admin.tls.certificateFile",
                        [&] { http::check_tls_files(configuration.admin); });
  }
  for (const ChannelStack& channel : channels) {
    for (const ResolvedLayer& layer : channel.stack.layers) {
      const bool from_key_file = layer.type->name == "ENCRYPT" && keys.has("security.keyFile");
      reject_if_it_throws(keys,
                          from_key_file ? "security.keyFile" : channel.key_or("property_string"),
                          [&] { check_layer_files(channel.stack, layer); });
    }
  }
}

}  // namespace covey::tool
