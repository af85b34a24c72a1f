#include "process/mapping.h"

#include <algorithm>

namespace covey::process {

xml::Value value_of(const Flow& flow, const Assign& assign, xml::Element source, BranchData& data) {
  if (assign.from().empty()) {
    data.note_written(assign.text());
    return {assign.text()};
  }
  xml::Value value = flow.expression(assign.from()).value(source, data);
  if (value.is_literal) data.note_written(value.text);
  return value;
}

void apply(const Flow& flow, const Assign& assign, BranchData& data) {
  data.assign(flow.target(assign.to()), value_of(flow, assign, data.process_data(), data),
              assign.append());
}

xml::Tree request_of(const Flow& flow, const Activity& operation, BranchData& data) {
  xml::Tree request("message");
  if (std::ranges::any_of(operation.output(), copies_everything)) {
    for (const xml::Element each : data.process_data().children()) request.root().add_copy(each);
  }
  std::size_t added = 0;
  for (const Assign& assign : operation.output()) {
    if (copies_everything(assign)) continue;
    added += flow.target(assign.to())
                 .assign(request.root(), value_of(flow, assign, data.process_data(), data),
                         assign.append(), data);
    xml::check_extent({added / 2});
  }
  return request;
}

xml::Tree empty_reply(const Activity& operation) {
  return xml::Tree(xml::is_name(operation.input_message()) ? operation.input_message() : "reply");
}

bool takes_everything(const Activity& operation) {
  return std::ranges::all_of(operation.input(), [](const Assign& assign) {
    return copies_everything(assign) && !assign.append();
  });
}

void take_reply(const Flow& flow, const Activity& operation, xml::Tree reply, BranchData& data) {
  if (takes_everything(operation)) {
    static const xml::Target root(".");
    if (reply.root().has_children()) data.assign(root, {{}, std::move(reply)}, false);
    return;
  }
  data.change_whole([&] {
    for (const Assign& assign : operation.input()) {
      data.assign(flow.target(assign.to()), value_of(flow, assign, reply.root(), data),
                  assign.append());
    }
  });
}

}  // namespace covey::process
