#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "process/flow.h"
#include "process/instance_data.h"
#include "process/mapping.h"
#include "process/task.h"

namespace covey::process {

/// One call of a service by a BPML operation. A service fails by throwing `Fault`.
struct Call {
  using Piece = Origins::Piece;

  const Task& task;
  const ProcessDefinition& process;  ///< The one that has the operation, which may be inline.
  const Activity& activity;
  const StepDefinition& step;
  const StepContext& context;
  BranchData& data;
  const Wait waited;  ///< Its `stage` is zero at the operation's first call.
  xml::Tree request{"message"};
  std::optional<Bytes> signal;  ///< The one that has ended the wait.
  bool is_handled = false;      ///< An `onFault` surrounds the operation.
  const TimePoint began = Clock::now();

  // Results.
  xml::Tree reply = empty_reply(activity);
  bool replies = true;  ///< Whether the `input` is carried out.
  std::string
      next_primary;  ///< If set, this document becomes the primary one whatever the `input` says.
  std::optional<std::string> status_report;
  std::string remark;  ///< For the history.
  std::optional<Wait> wait;
  store::Effects effects;  ///< Only for a quick service.
  const ProcessDefinition* inline_process = nullptr;
  bool takes_only_copy = false;  ///< Of a file or a message, which a restart could not get again.
  std::function<void()> undo;    ///< Called if the operation fails after all. It must not throw.

  // A parameter is taken from the first of these that has it: the message, if it `is_assigned`; the
  // service's settings; the message.
  std::optional<std::string> exact(const std::string& name) const;
  /// Without the blanks around it. An empty value counts as none.
  std::string text(const std::string& name, const std::string& fallback = {}) const;
  std::string required(const std::string& name) const;
  /// For one that chooses what runs or where data goes. It is refused if neither the process nor
  /// the settings give it, since a loaded document may then have put it into the process data.
  std::string guarded(const std::string& name, bool is_required = true) const;
  /// An SQL statement or a command line, divided into what its author wrote and the values in it.
  std::vector<Piece> pieces(const std::string& name) const;
  bool trusts_process_data() const;
  /// A guarded parameter that is an XPath.
  xml::Expression path(const std::string& name) const;
  /// The elements of the process data that it selects, by default its root.
  std::vector<xml::Element> selected(const std::string& name) const;
  /// In lower case, and one of `choices`, of which the first is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  /// For one whose default could do harm: throws if an XPath was to give it, and gave nothing.
  void refuse_if_empty(const std::string& name) const;
  bool flag(const std::string& name, bool fallback) const;
  std::optional<double> number(const std::string& name, double min, double max) const;
  /// A key that only the node's settings can give. Empty if they do not.
  std::string setting(const std::string& name) const;
  /// Whether this operation assigns the parameter, or the process assigns it in its process data.
  bool is_assigned(const std::string& name) const;
  /// The `output`'s last assign to this parameter, or null.
  const Assign* assign_of(const std::string& name) const;

  /// The one that the message refers to, or else the process data. Empty if there is none.
  std::string primary_id() const;
  Document primary() const;
  /// Puts a reference to a new document into the reply, and returns its id.
  std::string reply_document(Document document, const std::string& element = xml::primary_document);
  /// Has the service called again after the wait, and gives no reply now.
  void wait_for(Wait what);
  /// For a fault of the surroundings before anything was done: tries again soon, at no attempt's
  /// cost.
  void postpone(const std::string& cause);
  /// Refuses what needs all nodes to see the same rows, unless they do.
  void require_one_store(const std::string& what) const;
};

/// An element's text as a parameter. A `from` that selects an attribute gives its value.
std::string parameter_in(xml::Element element);

/// Calls the command, handler or C++ service to which the participant is bound.
void call_bound_step(Call& call);

/// The key of a note that is set once `ForEachDocument` has gone through all documents.
std::string iterated_note(const BranchData& data);

/// Throws `Fault` unless the text names a file within a folder.
std::string checked_file_name(std::string name);
/// Throws `Fault` if the path has `..` in it.
std::string checked_path(std::string path);

}  // namespace covey::process
