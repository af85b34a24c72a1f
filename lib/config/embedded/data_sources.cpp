#include "config/embedded/data_sources.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::config {
namespace {

/// WildFly adds `java:` or `java:/` to a JNDI name that lacks it.
std::string_view without_jndi_scheme(std::string_view name) {
  if (name.starts_with("java:")) name.remove_prefix(5);
  if (name.starts_with('/')) name.remove_prefix(1);
  return name;
}

bool is_called(Reading& reading, const XmlElement& source, const std::string& name) {
  return std::ranges::any_of(source.attributes(), [&](const auto& attribute) {
    const auto& [key, text] = attribute;
    if (key != "name" && key != "pool-name" && key != "jndi-name") return false;
    return without_jndi_scheme(reading.attribute(source, key, text).value) ==
           without_jndi_scheme(name);
  });
}

/// Both products write a setting as an attribute in one schema, and as an element in another.
std::string setting_in(Reading& reading, const XmlElement& parent, const char* name) {
  const XmlElement element = parent.child(name);
  return element.absent() ? reading.value(parent, name)
                          : reading.fill(element, name, element.text());
}

/// The driver's properties, such as `sslmode`, become part of the URL, whose reader checks them.
std::string with_properties(Reading& reading, std::string url, const XmlElement& connection) {
  char separator = url.find('?') == std::string::npos ? '?' : '&';
  for (const XmlElement& property : connection.children("connection-property")) {
    const std::string name = reading.required(property, "name");
    url += separator + name + '=';
    for (const char c : reading.fill(property, name, property.text())) {
      const bool reserved = std::string_view("%&+#= ").find(c) != std::string_view::npos;
      url += reserved ? fmt::format("%{:02X}", static_cast<int>(c)) : std::string(1, c);
    }
    separator = '&';
  }
  return url;
}

void copy_login(Reading& reading, WrittenLayer& layer, const XmlElement& login,
                const char* user_name) {
  for (const XmlElement& element : login.children()) {
    if (element.name() == "credential-reference") {
      set_attribute(layer, read_credential(reading, element, "connection_password"));
    } else if (element.name() == "security-domain" || element.name() == "authentication-context") {
      element.fail(
          fmt::format("Covey cannot log in through a <{}>; give the data source a user "
                      "name and a password",
                      element.name()));
    }
  }
  for (const auto& [from, to] : {std::pair(user_name, "connection_username"),
                                 std::pair("password", "connection_password")}) {
    const std::string value = setting_in(reading, login, from);
    if (!value.empty()) set_attribute(layer, {to, value, login.where()});
  }
}

void copy_connection(Reading& reading, WrittenLayer& layer, const XmlElement& source,
                     const std::string& shown) {
  const bool infinispan = source.name() == "data-source";
  const XmlElement connection = infinispan ? source.child("connection-factory") : source;
  const std::string url = setting_in(reading, connection, infinispan ? "url" : "connection-url");
  if (url.empty()) {
    source.fail(
        fmt::format("the data source {} has no URL; give JDBC_PING a connection_url", shown));
  }
  if (!url.starts_with("jdbc:postgresql:")) {
    source.fail(
        fmt::format("the data source {} is not PostgreSQL, which JDBC_PING needs; give "
                    "JDBC_PING a connection_url, or use other discovery",
                    shown));
  }
  set_attribute(layer,
                {"connection_url", with_properties(reading, url, connection), source.where()});
  copy_login(reading, layer, infinispan ? connection : source.child("security"),
             infinispan ? "username" : "user-name");
}

}  // namespace

void connect_data_source(Reading& reading, WrittenLayer& layer, std::string name,
                         const std::vector<XmlElement>& sources) {
  if (!bare_name(layer.name).starts_with("JDBC_PING")) return;
  if (const WrittenAttribute* jndi = find_attribute(layer, "datasource_jndi_name")) {
    if (!jndi->unset.empty()) fail_at(jndi->where, jndi->unset + " is not set");
    if (name.empty()) name = jndi->value;
    std::erase_if(layer.attributes,
                  [](const auto& attribute) { return attribute.name == "datasource_jndi_name"; });
  }
  if (name.empty()) return;
  const std::string shown = excerpt(name);
  if (find_attribute(layer, "connection_url") != nullptr) {
    return reading.ignore("JDBC_PING has its own connection_url", "", "the data source " + shown);
  }
  const auto source = std::ranges::find_if(
      sources, [&](const XmlElement& one) { return is_called(reading, one, name); });
  if (source == sources.end()) {
    fail_at(layer.where,
            fmt::format("the data source {} is not in this file; give JDBC_PING a connection_url, "
                        "a connection_username and a connection_password",
                        shown));
  }
  copy_connection(reading, layer, *source, shown);
  reading.note("JDBC_PING connects as the data source " + shown + " does");
}

}  // namespace covey::config
