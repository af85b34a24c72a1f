#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace covey::process {

struct Call;

/// A built-in kind of service.
struct ServiceType {
  std::string name;  ///< The value of `service.NAME.type`.
  void (*run)(Call&) = nullptr;
  /// Sterling's names for it. A participant with one of these needs no settings.
  std::vector<std::string> participants;
  /// Those that it heeds. A `*` stands for any text.
  std::vector<std::string> parameters;
  std::vector<std::string> settings;  ///< Keys that a process cannot override.
  /// It takes microseconds and has no effects outside the store, so a repeat does no harm.
  bool is_quick = true;
  bool takes_message = true;  ///< If not, it reads the operation's `output` itself, or has none.

  bool heeds(const std::string& parameter) const;
  bool has_setting(const std::string& key) const;
};

const std::vector<ServiceType>& service_types();
/// Returns the type that has this participant by default, or null.
const ServiceType* standard_type(std::string_view participant);
/// Finds a type by its name or by one of its participants', in any case. Returns null for none.
const ServiceType* find_type(std::string_view name);

// The services, by the file that has them.
namespace services {
// data.cpp
void assign(Call& call);
void release(Call& call);
void raise_fault(Call& call);
void process_info(Call& call);
void set_attribute(Call& call);
void refresh_cache(Call& call);
// documents.cpp
void document_info(Call& call);
void for_each_document(Call& call);
void xml_encoder(Call& call);
// time.cpp
void sleep(Call& call);
void wait(Call& call);
void timestamp(Call& call);
// children.cpp
void sub_process(Call& call);
void inline_sub_process(Call& call);
void spawn(Call& call);
void join(Call& call);
// messages.cpp
void produce(Call& call);
void consume(Call& call);
void lock(Call& call);
// http_client.cpp
void http_begin(Call& call);
void http_get(Call& call);
void http_post(Call& call);
void http_method(Call& call);
void http_end(Call& call);
// Each of these has a file of its name.
void file_system(Call& call);
void command_line(Call& call);
void sql(Call& call);
void xslt(Call& call);
void xml_json(Call& call);
}  // namespace services

}  // namespace covey::process
