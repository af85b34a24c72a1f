#include <fmt/core.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "http/audit_trail.h"
#include "http/base64.h"
#include "http/instance_filter.h"
#include "http/routes.h"

namespace covey::http {
namespace {

constexpr std::size_t max_batch_bytes = std::size_t{16} << 20;
constexpr std::size_t max_batch_documents = 10'000;

Response list_processes(const Node& node, std::size_t max_document_bytes) {
  Json processes = Json::array();
  for (const ProcessInfo& process : node.processes()) {
    processes.push_back({{"name", process.name},
                         {"steps", process.steps},
                         {"queue", process.queue},
                         {"weight", process.weight},
                         {"recovery", process.recovery}});
  }
  return json_response(
      {{"processes", std::move(processes)}, {"max_document_bytes", max_document_bytes}});
}

bool runs_if_changed(const Request& request) {
  const std::string choice = request.text("if_changed").value_or("refuse");
  if (choice != "run" && choice != "refuse") throw ConfigError("if_changed is run or refuse");
  return choice == "run";
}

/// The request's parameters apply to each document, unless that has a value of its own.
void apply_parameters(const Request& request, std::vector<Submission>& submissions) {
  const bool run_if_changed = runs_if_changed(request);
  const std::optional<std::string> order_key = request.text("order_key");
  if (order_key == "") throw ConfigError("order_key is empty");
  const StepValues attributes = read_attributes(request);
  std::optional<WallTime> start = request.time("at");
  if (const auto delay = request.span("delay")) {
    if (start) throw ConfigError("give delay or at, not both");
    start = std::chrono::ceil<std::chrono::milliseconds>(std::chrono::system_clock::now() + *delay);
  }
  for (Submission& submission : submissions) {
    submission.run_if_changed = run_if_changed;
    if (submission.order_key.empty()) submission.order_key = order_key.value_or("");
    submission.attributes.insert(attributes.begin(), attributes.end());
    submission.not_before = start;
  }
}

Json receipts_json(const std::vector<Receipt>& receipts) {
  Json all = Json::array();
  for (const Receipt& receipt : receipts) {
    all.push_back({{"id", receipt.id}, {"duplicate", receipt.duplicate}});
    if (receipt.purged) all.back()["purged"] = to_string(*receipt.purged);
    if (!receipt.warning.empty()) all.back()["warning"] = receipt.warning;
  }
  return all;
}

Response conflict_response(const KeyConflict& refusal) {
  Json conflicts = Json::array();
  for (const KeyConflict::Item& item : refusal.items) {
    conflicts.push_back({{"index", item.index}, {"key", item.key}, {"id", item.id}});
  }
  const std::string text =
      fmt::format("{}; with if_changed=run it starts a new instance", refusal.what());
  return json_response({{"error", text}, {"conflicts", std::move(conflicts)}}, 409);
}

/// Passes submissions to the node. Once many requests are waiting for room in a full queue, further
/// ones wait only briefly. That leaves threads free for submissions to other queues.
class Submitter {
 public:
  Submitter(Node& node, AuditTrail& trail) : node_(node), trail_(trail) {}

  /// Submits, and returns the response that `stored` builds from the receipts. If a key is known
  /// with other content, it returns a 409 that lists the conflicts.
  Response store(const Request& request, std::vector<Submission> submissions,
                 const std::function<Response(Json)>& stored) {
    apply_parameters(request, submissions);
    std::chrono::milliseconds patience(request.integer("patience", 0, 300'000).value_or(30'000));
    if (++waiting_ > max_patient_submitters) patience = std::min(patience, brief_patience);
    const std::unique_ptr<Submitter, void (*)(Submitter*)> leave(
        this, [](Submitter* self) { --self->waiting_; });
    try {
      const auto submit = [&] { return node_.submit(std::move(submissions), patience); };
      return stored(receipts_json(
          trail_.record_submission(request.who, request.required("process"), submit)));
    } catch (const KeyConflict& refusal) {
      return conflict_response(refusal);
    }
  }

 private:
  static constexpr int max_patient_submitters = 32;
  static constexpr std::chrono::milliseconds brief_patience{1000};

  Node& node_;
  AuditTrail& trail_;
  std::atomic<int> waiting_ = 0;
};

Response submit_one(const std::shared_ptr<Submitter>& submitter, const Request& request) {
  const Submission submission{request.required("process"), request.body,
                              request.text("key").value_or(""), request.text("label").value_or("")};
  return submitter->store(request, {submission}, [](const Json& receipts) {
    return json_response(receipts.at(0), receipts.at(0).at("duplicate").get<bool>() ? 200 : 201);
  });
}

StepValues attributes_in(const Json& value) {
  if (!value.is_object() ||
      !std::all_of(value.begin(), value.end(), [](const Json& each) { return each.is_string(); }))
    throw ConfigError("attributes is an object of strings");
  return value.get<StepValues>();
}

Submission read_submission(const Json& item, std::size_t max_document_bytes) {
  if (!item.is_object() || item.contains("text") == item.contains("base64")) {
    throw ConfigError("it must be an object with either text or base64");
  }
  Submission submission;
  for (const auto& [field, value] : item.items()) {
    if (field == "attributes") {
      submission.attributes = attributes_in(value);
      continue;
    }
    if (!value.is_string()) throw ConfigError(config::excerpt(field) + " is not a string");
    const auto& text = value.get_ref<const std::string&>();
    if (field == "key") {
      submission.key = text;
    } else if (field == "label") {
      submission.label = text;
    } else if (field == "order_key") {
      if (text.empty()) throw ConfigError("order_key is empty");
      submission.order_key = text;
    } else if (field == "text") {
      submission.document = Bytes(text);
    } else if (field != "base64") {
      throw ConfigError(fmt::format("unknown field '{}'", config::excerpt(field)));
    } else if (auto bytes = from_base64(text)) {
      submission.document = Bytes(std::move(*bytes));
    } else {
      throw ConfigError("its base64 is malformed");
    }
  }
  if (submission.document.size() > max_document_bytes) {
    throw Refusal(413, fmt::format("a document is over the limit of {} bytes", max_document_bytes));
  }
  return submission;
}

Response submit_batch(const std::shared_ptr<Submitter>& submitter, std::size_t max_document_bytes,
                      const Request& request) {
  const std::string process = request.required("process");
  const Json body = request.object({"documents"});
  const auto items = body.find("documents");
  if (items == body.end() || !items->is_array() || items->empty() ||
      items->size() > max_batch_documents) {
    throw ConfigError(fmt::format("documents is an array of 1 to {} items", max_batch_documents));
  }
  std::vector<Submission> submissions;
  for (const Json& item : *items) {
    try {
      submissions.push_back(read_submission(item, max_document_bytes));
    } catch (const ConfigError& error) {
      throw ConfigError(fmt::format("documents[{}]: {}", submissions.size(), error.what()));
    }
    submissions.back().process = process;
  }
  return submitter->store(request, std::move(submissions), [](Json receipts) {
    return json_response(Json::object({{"instances", std::move(receipts)}}), 201);
  });
}

}  // namespace

void add_submission_routes(Routes& routes, Node& node, AuditTrail& trail,
                           std::size_t max_document_bytes) {
  const auto submitter = std::make_shared<Submitter>(node, trail);
  routes.push_back({"GET", "/api/v1/processes", [&node, max_document_bytes](const Request&) {
                      return list_processes(node, max_document_bytes);
                    }});
  routes.push_back({.method = "POST",
                    .path = "/api/v1/instances",
                    .handler = std::bind_front(submit_one, submitter),
                    .parameters = {"process", "key", "label", "patience", "if_changed", "order_key",
                                   "attribute", "delay", "at"},
                    .max_body_bytes = max_document_bytes,
                    .audit = Audit::by_handler});
  routes.push_back(
      {.method = "POST",
       .path = "/api/v1/batches",
       .handler = std::bind_front(submit_batch, submitter, max_document_bytes),
       .parameters = {"process", "patience", "if_changed", "order_key", "attribute", "delay", "at"},
       .max_body_bytes = max_batch_bytes,
       .audit = Audit::by_handler});
}

}  // namespace covey::http
