#pragma once

#include <string>
#include <vector>

#include "config/written_stack.h"

// The stacks that Infinispan has built in, and the rules by which one stack extends another.
namespace covey::config {

/// The property string of a built-in stack in that major release, or an empty string.
std::string infinispan_stack(const std::string& name, int release);
/// The built-in stack that Infinispan's jar holds under that path, or an empty string.
std::string infinispan_stack_at(const std::string& path, int release);
inline constexpr const char* infinispan_stack_names =
    "udp, tcp, kubernetes, tunnel, ec2, google, azure, jdbc-ping and jdbc-ping-udp";

class ExtendedStack {
 public:
  ExtendedStack() = default;
  ExtendedStack(std::vector<WrittenLayer> base, bool built_in);

  /// Adds, changes or removes a layer, as its `stack.combine` and `stack.position` say.
  /// Throws `ConfigError` where Infinispan would not start.
  void combine(WrittenLayer layer);
  std::vector<WrittenLayer> layers() const;

 private:
  struct Entry {
    WrittenLayer layer;
    bool built_in = false;
  };
  using Position = std::vector<Entry>::iterator;

  Position find(const std::string& protocol);
  Position require(const std::string& protocol, const std::string& mode, const std::string& where);
  void insert(Position before, WrittenLayer layer);
  static void merge(Entry& base, WrittenLayer layer);

  std::vector<Entry> entries_;
};

}  // namespace covey::config
