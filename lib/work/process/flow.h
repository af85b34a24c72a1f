#pragma once

#include <set>
#include <span>
#include <string>
#include <unordered_map>

#include "process/xml/target.h"
#include "work/process.pb.h"

namespace covey::process {

using Activity = stored::Flow::Activity;
using Assign = stored::Flow::Assign;

// BPML's own activities run as operations of these participants, which no file can name.
inline constexpr const char* spawn_participant = "<spawn>";
inline constexpr const char* join_participant = "<join>";
inline constexpr const char* produce_participant = "<produce>";
inline constexpr const char* consume_participant = "<consume>";

/// Whether it is `to="." from="*"`.
bool copies_everything(const Assign& assign);
/// The text of an XPath that is one literal.
std::optional<std::string> literal_in(std::string_view expression);

/// What BPML adds to a graph, with its XPath compiled. It never changes.
class Flow {
 public:
  /// Throws `Error` if the graph is not sound.
  explicit Flow(stored::Graph graph);

  /// Its process name, queue and other settings do not count.
  const stored::Graph& graph() const { return graph_; }
  const std::string& title() const { return graph_.flow().title(); }
  const Activity& activity(int node) const { return graph_.flow().activities(node); }
  const stored::Flow::Rule& rule(int index) const { return graph_.flow().rules(index); }
  const stored::Flow::Scope& scope(int number) const { return graph_.flow().scopes(number - 1); }
  /// These take a text that the flow has.
  const xml::Expression& expression(const std::string& text) const { return expressions_.at(text); }
  const xml::Target& target(const std::string& text) const { return targets_.at(text); }

  struct Writer {
    int node = 0;
    bool is_parameter = false;  ///< It is in an operation's `output`.
  };
  /// The assigns whose `to` begins with this name.
  std::span<const Writer> writers(const std::string& name) const;
  /// Whether it assigns an SQL statement, a command line or a parameter of one.
  bool builds_code() const { return builds_code_; }
  /// Whether it has a `join` that would wait for a child of this name.
  bool joins(const std::string& process) const;
  /// Whether it has a `consume` of this message that names this sender.
  bool consumes_from(const std::string& message, const std::string& sender) const;

 private:
  void compile(int node);
  void check_references() const;

  const stored::Graph graph_;
  std::unordered_map<std::string, xml::Expression> expressions_;
  std::unordered_map<std::string, xml::Target> targets_;
  std::unordered_map<std::string, std::vector<Writer>> writers_;
  std::set<std::string> joined_;  ///< The empty name stands for any.
  bool builds_code_ = false;
};

}  // namespace covey::process
