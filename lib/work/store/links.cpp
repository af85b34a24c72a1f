#include "store/links.h"

#include "covey/error.h"
#include "store/text.h"
#include "work/process.pb.h"

namespace covey::store {

std::string user_signal_key(std::string_view key) {
  constexpr std::size_t longest = 1000;
  if (key.empty() || key.size() > longest || !is_text(key))
    throw ConfigError("a signal's key is UTF-8 text of 1 to 1000 bytes");
  return std::string(user_signal_prefix).append(key);
}

Links decode_links(std::string_view bytes) {
  if (bytes.empty()) return {};
  stored::Links in;
  // A damaged value gives no attachments, which the interpreter reports.
  if (!in.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return {};
  Links links{{},
              {in.awaits().begin(), in.awaits().end()},
              in.parent(),
              in.reply_key(),
              in.reply_on_fault(),
              in.answer()};
  for (const stored::Links::Attachment& each : in.attachments())
    links.attachments.push_back({each.name(), each.id(), each.bytes()});
  return links;
}

std::string encode(const Links& links) {
  stored::Links out;
  for (const Attachment& each : links.attachments) {
    stored::Links::Attachment& copy = *out.add_attachments();
    copy.set_name(each.name);
    copy.set_id(each.id);
    copy.set_bytes(each.bytes);
  }
  for (const std::string& key : links.awaits) out.add_awaits(key);
  out.set_parent(links.parent);
  out.set_reply_key(links.reply_key);
  out.set_reply_on_fault(links.reply_on_fault);
  out.set_answer(links.answer);
  return out.SerializeAsString();
}

std::int64_t attached_bytes(const Instance& row) {
  std::int64_t bytes = 0;
  for (const Attachment& each : links_of(row).attachments) bytes += each.bytes;
  return bytes;
}

}  // namespace covey::store
