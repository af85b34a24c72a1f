#include "discovery/discovery.h"
#include "group/discovery.pb.h"
#include "protocols/codec.h"

// A report is fetched one frame at a time, each by a question of its own that is as large. So no
// member can be made to send more than it is sent.
namespace covey {
namespace {

constexpr std::size_t probe_header_bytes = 100;
constexpr std::size_t max_probe_part_bytes = 8000;

std::size_t probe_part_bytes(std::size_t payload) {
  return std::min(payload - std::min(payload, probe_header_bytes), max_probe_part_bytes);
}

}  // namespace

void Discovery::ask_for_report(const ProbeQuestion& question) {
  wire::Discovery message;
  message.set_join_only(true);
  message.set_endpoint(encode(env().self().endpoint));
  wire::Discovery::ProbeQuestion& asked = *message.mutable_probe_question();
  asked.set_serial(question.serial);
  asked.set_offset(question.offset);
  asked.set_known_view_number(question.known_view.number);
  asked.set_known_view_creator(on_wire(question.known_view.creator));
  send_message(message, question.to, env().tag(),
               Bytes(std::string(probe_part_bytes(env().max_payload()), '\0')));
}

void Discovery::take_probe_message(const wire::Discovery& message, Batch&& batch,
                                   std::uint16_t tag) {
  if (message.has_probe_part()) {
    const wire::Discovery::ProbePart& part = message.probe_part();
    if (view_) return;
    return env().pass_up(Signal{ProbePart{batch.origin, part.serial(), part.offset(), part.total(),
                                          std::move(batch.body)}});
  }
  const wire::Discovery::ProbeQuestion& question = message.probe_question();
  const auto answer = [this, tag, question,
                       asker = Contact{batch.origin, decode_endpoint(message.endpoint())},
                       most = std::min(batch.body.size(), probe_part_bytes(env().max_payload()))](
                          const Bytes& report) {
    const std::size_t offset = std::min<std::size_t>(question.offset(), report.size());
    wire::Discovery reply;
    reply.set_join_only(true);
    reply.mutable_probe_part()->set_serial(question.serial());
    reply.mutable_probe_part()->set_offset(offset);
    reply.mutable_probe_part()->set_total(report.size());
    send_message(reply, asker, tag, report.slice(offset, std::min(most, report.size() - offset)));
  };
  reports_.find(question.serial(),
                {question.known_view_number(), MemberId{question.known_view_creator()}},
                question.offset() == 0, answer);
}

}  // namespace covey
