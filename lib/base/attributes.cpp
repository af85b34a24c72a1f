#include "covey/attributes.h"

#include <fmt/core.h>

#include "covey/error.h"

namespace covey {
namespace {

template <typename T>
const T& value_as(const Attributes::Value& value, std::string_view name) {
  if (const T* typed = std::get_if<T>(&value)) return *typed;
  throw ConfigError(fmt::format("attribute {} is declared with another type", name));
}

}  // namespace

void Attributes::set(const std::string& name, Value value, bool written) {
  entries_[name] = {std::move(value), written};
}

const Attributes::Entry& Attributes::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw ConfigError(fmt::format("attribute {} is not declared", name));
  return found->second;
}

bool Attributes::written(std::string_view name) const {
  return entry(name).written;
}

const Attributes::Value& Attributes::value(std::string_view name) const {
  return entry(name).value;
}

bool Attributes::boolean(std::string_view name) const {
  return value_as<bool>(value(name), name);
}

std::int64_t Attributes::integer(std::string_view name) const {
  return value_as<std::int64_t>(value(name), name);
}

std::size_t Attributes::size(std::string_view name) const {
  return static_cast<std::size_t>(integer(name));
}

Duration Attributes::duration(std::string_view name) const {
  return std::chrono::milliseconds(integer(name));
}

double Attributes::decimal(std::string_view name) const {
  return value_as<double>(value(name), name);
}

const std::string& Attributes::text(std::string_view name) const {
  return value_as<std::string>(value(name), name);
}

const std::vector<HostPort>& Attributes::hosts(std::string_view name) const {
  return value_as<std::vector<HostPort>>(value(name), name);
}

}  // namespace covey
