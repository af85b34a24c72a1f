#include <utf8.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "coordination/actions.h"
#include "http/base64.h"

// `covey counter` and `covey map`.
namespace covey::tool {
namespace {

template <typename Value>
int print_alone(const Value& value) {
  fmt::print("{}\n", value);
  return 0;
}

int fail_unless(bool done, std::string_view otherwise) {
  if (!done) fmt::print(stderr, "covey: {}\n", otherwise);
  return done ? 0 : 1;
}

class CounterCommand final : public ActionCommand {
  std::vector<Action> actions() const override {
    const std::string& name = argument(1);
    return {{"add COUNTER N",
             [&](Visit& visit) { return print_alone(visit.coordination().add(name, number(2))); }},
            {"get COUNTER",
             [&](Visit& visit) { return print_alone(visit.coordination().count(name)); }},
            {"cas COUNTER OLD NEW", [&](Visit& visit) {
               const bool done = visit.coordination().compare_and_set(name, number(2), number(3));
               return done ? print_alone(number(3))
                           : fail_unless(done, "the counter has another value");
             }}};
  }

  void check_arguments(const std::vector<std::string>& form) const override {
    for (std::size_t place = 2; place < form.size(); ++place) number(place);
  }

  std::int64_t number(std::size_t place) const {
    std::string_view text = config::trim(argument(place));
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error == std::errc() && end == text.end()) return value;
    throw ConfigError(
        fmt::format("'{}' is not a whole number of 64 bits", config::excerpt(argument(place))));
  }
};

/// One line of JSON. A field that is not UTF-8 becomes NAME_base64.
void print_item(const nlohmann::ordered_json& item) {
  nlohmann::ordered_json line;
  for (const auto& [name, value] : item.items()) {
    const auto* text = value.get_ptr<const std::string*>();
    if (text != nullptr && !utf8::is_valid(text->begin(), text->end())) {
      line[name + "_base64"] = http::to_base64(*text);
    } else {
      line[name] = value;
    }
  }
  print_alone(line.dump());
}

int follow_prefix(Visit& visit, const std::string& prefix) {
  const Watch watch = visit.coordination().watch(prefix, [&](const MapUpdate& update) {
    if (update.reset) print_item({{"event", "reset"}});
    for (const auto& [key, value, revision] : update.changes) {
      print_item({{"event", value ? "put" : "remove"},
                  {"key", key},
                  {"value", value ? nlohmann::ordered_json(*value) : nullptr},
                  {"revision", revision}});
    }
    if (std::fflush(stdout) != 0) visit.stop().request();
  });
  visit.await_end();
  return 0;
}

class MapCommand final : public ActionCommand {
  std::vector<Action> actions() const override {
    const std::string& key = argument(1);
    const char* missing = "there is no such key";
    return {{"put KEY VALUE",
             [&](Visit& visit) {
               visit.coordination().put(key, argument(2));
               return 0;
             }},
            {"get KEY",
             [&, missing](Visit& visit) {
               const auto value = visit.coordination().get(key);
               return value ? print_alone(*value) : fail_unless(false, missing);
             }},
            {"cas KEY OLD NEW",
             [&](Visit& visit) {
               return fail_unless(
                   visit.coordination().compare_and_swap(key, argument(2), argument(3)),
                   "the key does not have that value");
             }},
            {"create KEY VALUE",
             [&](Visit& visit) {
               return fail_unless(visit.coordination().compare_and_swap(key, {}, argument(2)),
                                  "the key exists already");
             }},
            {"remove KEY",
             [&, missing](Visit& visit) {
               return fail_unless(visit.coordination().remove(key), missing);
             }},
            {"list [PREFIX]",
             [&](Visit& visit) {
               for (const auto& item : visit.coordination().list(key)) {
                 print_item({{"key", item.first}, {"value", item.second}});
               }
               return 0;
             }},
            {"watch [PREFIX]", [&](Visit& visit) { return follow_prefix(visit, key); }}};
  }
};

const Registered<CounterCommand> counter_command("counter",
                                                 "Read or change a counter of the group");
const Registered<MapCommand> map_command("map", "Read, change or watch the group's map");

}  // namespace
}  // namespace covey::tool
