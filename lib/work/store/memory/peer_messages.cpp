#include "store/memory/peer_messages.h"

#include "covey/scheduling.h"
#include "store/attributes.h"
#include "work/store.pb.h"

namespace covey::store {
namespace {

namespace pb = wire::store;

/// This limit is far above any real number, and low enough that sums cannot overflow.
constexpr std::int64_t largest_number = std::int64_t{1} << 53;
constexpr int largest_count = 1 << 30;

template <typename T>
T in_range(T value, std::int64_t low, std::int64_t high) {
  if (value < low || value > high) throw Error("a message between stores has a value out of range");
  return value;
}

template <typename Enum>
Enum enum_up_to(int value, Enum last) {
  return static_cast<Enum>(in_range(value, 0, static_cast<int>(last)));
}

State state_up_to(int value, State last) {
  return static_cast<State>(
      in_range(value, static_cast<int>(State::limited), static_cast<int>(last)));
}

template <typename Message>
Message parsed(std::string_view bytes) {
  Message message;
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return message;
  throw Error("a message between stores is malformed");
}

void put(pb::Instance& out, const Instance& row) {
  out.set_id(row.id);
  out.set_epoch(row.epoch);
  out.set_process(row.process);
  out.set_key(row.key);
  out.set_label(row.label);
  out.set_state(static_cast<int>(row.state));
  out.set_owner(row.owner);
  out.set_queue(row.queue);
  out.set_weight(row.weight);
  out.set_recovery(static_cast<int>(row.recovery));
  out.set_version(row.version);
  out.set_attempts(row.attempts);
  out.set_not_before(row.not_before);
  out.set_error(row.error);
  out.set_position(row.position);
  out.set_submitted(row.submitted);
  out.set_updated(row.updated);
  out.set_original(row.original);
  out.set_document(row.document);
  out.set_original_bytes(row.original_bytes);
  out.set_document_bytes(row.document_bytes);
  out.set_links(row.links);
  if (!row.limits.empty()) out.set_limits(row.limits);
  if (!row.order_key.empty()) out.set_order_key(row.order_key);
  if (!row.attributes.empty()) out.set_attributes(encode(row.attributes));
}

Instance get(const pb::Instance& in) {
  return {.id = in.id(),
          .epoch = in_range(in.epoch(), 0, largest_number),
          .process = in.process(),
          .key = in.key(),
          .label = in.label(),
          .state = state_up_to(in.state(), State::terminated),
          .owner = in.owner(),
          .queue = in_range(in.queue(), 1, queue_count),
          .weight = in_range(in.weight(), 1, 9),
          .recovery = enum_up_to(in.recovery(), Recovery::terminate),
          .version = in_range(in.version(), 0, largest_number),
          .attempts = in_range(in.attempts(), 0, largest_count),
          .not_before = in_range(in.not_before(), 0, largest_number),
          .error = in.error(),
          .position = in.position(),
          .submitted = in.submitted(),
          .updated = in.updated(),
          .original = in.original(),
          .document = in.document(),
          .original_bytes = in.original_bytes(),
          .document_bytes = in_range(in.document_bytes(), 0, largest_number),
          .links = in.links(),
          .limits = in.limits(),
          .order_key = in.order_key(),
          .attributes = decode_attributes(in.attributes())};
}

void put(pb::Item& out, const Instance& row, const std::optional<Bytes>& document,
         const std::vector<Event>& events) {
  put(*out.mutable_row(), row);
  if (document) out.set_document(std::string(document->view()));
  for (const Event& event : events) {
    pb::Event& copy = *out.add_events();
    copy.set_time(event.time);
    copy.set_node(event.node);
    copy.set_step(event.step);
    copy.set_outcome(event.outcome);
    copy.set_microseconds(event.microseconds);
    copy.set_detail(event.detail);
  }
}

Change take_change(pb::Item& in) {
  Change change{.instance = get(in.row()), .rewind = in.rewind(), .keeps_input = in.keeps_input()};
  if (in.has_document()) change.document = Bytes(std::move(*in.mutable_document()));
  for (const pb::Event& event : in.events()) {
    change.events.push_back({event.time(), event.node(), event.step(), event.outcome(),
                             event.microseconds(), event.detail()});
  }
  return change;
}

void put(pb::Attachments& out, const std::vector<NewAttachment>& attachments) {
  for (const NewAttachment& each : attachments) {
    pb::Attachments::Entry& copy = *out.add_entries();
    copy.set_name(each.name);
    if (!each.kept) copy.set_data(std::string(each.bytes.view()));
  }
}

std::vector<NewAttachment> take_attachments(pb::Attachments& in) {
  std::vector<NewAttachment> attachments;
  for (pb::Attachments::Entry& each : *in.mutable_entries()) {
    const bool kept = !each.has_data();
    attachments.push_back({each.name(), Bytes(std::move(*each.mutable_data())), kept});
  }
  return attachments;
}

void put(pb::Item& out, const Submission& submission) {
  put(out, submission.instance, submission.document, submission.events);
  if (submission.original) out.set_original(std::string(submission.original->view()));
  put(*out.mutable_attachments(), submission.attachments);
}

Submission take_submission(pb::Item& in) {
  Change change = take_change(in);
  Submission submission{.instance = std::move(change.instance),
                        .document = change.document.value_or(Bytes()),
                        .events = std::move(change.events),
                        .attachments = take_attachments(*in.mutable_attachments())};
  if (in.has_original()) submission.original = Bytes(std::move(*in.mutable_original()));
  return submission;
}

/// Locks are left out, since nodes with memory stores take none while they have peers.
void put(pb::Effects& out, const Effects& effects) {
  if (effects.attachments) put(*out.mutable_attachments(), *effects.attachments);
  for (const std::string& key : effects.awaits) out.add_awaits(key);
  for (const Signal& signal : effects.signals) {
    pb::Effects::Signal& copy = *out.add_signals();
    copy.set_key(signal.key);
    copy.set_data(std::string(signal.data.view()));
    copy.set_addressee(signal.addressee);
  }
  if (effects.attributes) out.set_attributes(encode(*effects.attributes));
  if (effects.child) put(*out.mutable_child(), *effects.child);
}

std::shared_ptr<const Effects> take_effects(pb::Effects& in) {
  Effects effects{.awaits = {in.awaits().begin(), in.awaits().end()}};
  if (in.has_attachments()) effects.attachments = take_attachments(*in.mutable_attachments());
  for (pb::Effects::Signal& each : *in.mutable_signals())
    effects.signals.push_back(
        {each.key(), Bytes(std::move(*each.mutable_data())), each.addressee()});
  if (in.has_attributes()) effects.attributes = decode_attributes(in.attributes());
  if (in.has_child()) effects.child = take_submission(*in.mutable_child());
  return std::make_shared<const Effects>(std::move(effects));
}

void put(pb::Reply& out, const AgentReply& reply) {
  pb::AgentRow& row = *out.mutable_agent();
  row.set_triggers(reply.row.triggers);
  row.set_replays(reply.row.replays);
  row.set_paused(reply.row.paused);
  row.set_pass(reply.row.pass);
  row.set_posted(reply.row.posted);
  row.set_last_key(reply.row.last_key);
  row.set_record(reply.row.record);
  row.set_holder(reply.row.lock.holder);
  row.set_token(reply.row.lock.token);
  out.set_matched(reply.matched);
  for (const LetterRow& letter : reply.letters) {
    pb::Letter& copy = *out.add_letters();
    copy.set_key(letter.key);
    copy.set_data(letter.data);
    copy.set_error(letter.error);
    copy.set_node(letter.node);
    copy.set_attempts(letter.attempts);
    copy.set_failed(letter.failed);
  }
}

AgentReply agent_reply_in(const pb::Reply& in) {
  const pb::AgentRow& row = in.agent();
  AgentReply reply{{row.triggers(),
                    row.replays(),
                    row.paused(),
                    row.pass(),
                    row.posted(),
                    row.last_key(),
                    row.record(),
                    {.holder = row.holder(), .token = row.token()}},
                   {},
                   in.matched()};
  for (const pb::Letter& letter : in.letters()) {
    reply.letters.push_back({letter.key(), letter.data(), letter.error(), letter.node(),
                             letter.attempts(), letter.failed()});
  }
  return reply;
}

template <typename Message>
void put_versions(Message& out, const std::vector<Version>& versions) {
  for (const Version& version : versions) {
    pb::Version& copy = *out.add_versions();
    copy.set_id(version.id);
    copy.set_process(version.process);
    copy.set_graph(version.graph);
  }
}

template <typename Message>
std::vector<Version> versions_in(const Message& in) {
  std::vector<Version> versions;
  for (const pb::Version& version : in.versions())
    versions.push_back({version.id(), version.process(), version.graph()});
  return versions;
}

}  // namespace

std::string encode(const PeerRequest& request) {
  pb::Request out;
  out.set_kind(static_cast<int>(request.kind));
  for (const Change& change : request.changes) {
    pb::Item& item = *out.add_items();
    put(item, change.instance, change.document, change.events);
    item.set_rewind(change.rewind);
    item.set_keeps_input(change.keeps_input);
    if (change.effects) put(*item.mutable_effects(), *change.effects);
  }
  for (const Submission& adoption : request.adoptions) put(*out.add_items(), adoption);
  if (request.due_by) out.set_due_by(*request.due_by);
  out.set_state(static_cast<int>(request.state));
  if (request.queue) out.set_queue(*request.queue);
  out.set_after(request.page.after);
  out.set_limit(request.kind == PeerRequest::Kind::agent ? request.agent_request.limit
                                                         : request.page.limit);
  out.mutable_ids()->Add(request.ids.begin(), request.ids.end());
  put_versions(out, request.versions);
  out.set_agent(request.agent);
  out.set_agent_request(static_cast<int>(request.agent_request.kind));
  out.set_after_key(request.agent_request.after);
  for (const std::string& key : request.agent_request.keys) out.add_keys(key);
  return out.SerializeAsString();
}

PeerRequest decode_request(std::string_view bytes) {
  auto in = parsed<pb::Request>(bytes);
  PeerRequest request{.kind = enum_up_to(in.kind(), PeerRequest::Kind::pauses),
                      .state = state_up_to(in.state(), State::running),
                      .page = {in.after(), in.limit()},
                      .ids = {in.ids().begin(), in.ids().end()},
                      .agent = in.agent(),
                      .agent_request = {enum_up_to(in.agent_request(), AgentRequest::Kind::dismiss),
                                        in.after_key(),
                                        in.limit(),
                                        {in.keys().begin(), in.keys().end()}}};
  request.versions = versions_in(in);
  if (in.has_queue()) request.queue = in.queue();
  if (in.has_due_by()) request.due_by = in.due_by();
  for (pb::Item& item : *in.mutable_items()) {
    if (request.kind == PeerRequest::Kind::adopt) {
      request.adoptions.push_back(take_submission(item));
      continue;
    }
    Change& change = request.changes.emplace_back(take_change(item));
    if (item.has_effects()) change.effects = take_effects(*item.mutable_effects());
  }
  return request;
}

std::string encode(const PeerReply& reply) {
  pb::Reply out;
  out.set_refusal(reply.refusal);
  for (const Outcome& outcome : reply.outcomes) {
    put(*out.add_rows(), outcome.instance);
    out.mutable_verdicts()->push_back(static_cast<char>(outcome.verdict));
  }
  for (const Instance& row : reply.readied) put(*out.add_readied(), row);
  out.set_owns_any(reply.owns_any);
  for (const std::optional<Bytes>& document : reply.documents) {
    pb::Reply::Document& copy = *out.add_documents();
    if (document) copy.set_data(std::string(document->view()));
  }
  put_versions(out, reply.versions);
  for (const auto& [queue, until] : reply.paused_queues)
    (*out.mutable_paused_queues())[queue] = until;
  put(out, reply.agent);
  return out.SerializeAsString();
}

PeerReply decode_reply(std::string_view bytes) {
  auto in = parsed<pb::Reply>(bytes);
  PeerReply reply{.refusal = in.refusal(), .owns_any = in.owns_any(), .agent = agent_reply_in(in)};
  reply.versions = versions_in(in);
  for (const auto& [queue, until] : in.paused_queues())
    reply.paused_queues[in_range(queue, 1, queue_count)] = in_range(until, 1, never);
  in_range(std::ssize(in.verdicts()), in.rows_size(), in.rows_size());
  for (int i = 0; i < in.rows_size(); ++i) {
    reply.outcomes.push_back({static_cast<Verdict>(in.verdicts()[i]), get(in.rows(i))});
  }
  for (const pb::Instance& row : in.readied()) reply.readied.push_back(get(row));
  for (pb::Reply::Document& document : *in.mutable_documents()) {
    std::optional<Bytes>& copy = reply.documents.emplace_back();
    if (document.has_data()) copy = Bytes(std::move(*document.mutable_data()));
  }
  return reply;
}

std::string encode(const Piece& piece) {
  pb::Piece out;
  out.set_call(piece.call);
  out.set_offset(piece.offset);
  out.set_total(piece.total);
  out.set_data(piece.data);
  out.set_wants_reply(piece.wants_reply);
  return out.SerializeAsString();
}

Piece decode_piece(std::string_view bytes) {
  auto in = parsed<pb::Piece>(bytes);
  return {in.call(), in.offset(), in.total(), std::move(*in.mutable_data()), in.wants_reply()};
}

std::string encode_rows(const std::vector<Instance>& rows) {
  pb::Instances out;
  for (const Instance& row : rows) put(*out.add_rows(), row);
  return out.SerializeAsString();
}

std::vector<Instance> decode_rows(std::string_view bytes) {
  const auto in = parsed<pb::Instances>(bytes);
  std::vector<Instance> rows;
  rows.reserve(in.rows_size());
  for (const pb::Instance& row : in.rows()) rows.push_back(get(row));
  return rows;
}

}  // namespace covey::store
