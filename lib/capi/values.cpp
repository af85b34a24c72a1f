#include "capi/boundary.h"

using covey::capi::handle;
using covey::capi::object;

namespace {

struct MessageParts {
  covey::Member sender;
  std::string bytes;
};

struct MessageCopy : MessageParts, covey::Message {
  explicit MessageCopy(const Message& other)
      : MessageParts{other.from, std::string(other.data)},
        Message{sender, bytes, other.multicast, other.reply_to, other.sent_in} {}
};

template <typename T>
const T* element(const covey_view* view, std::vector<T> covey::View::* list, size_t index) {
  if (view == nullptr || index >= (object(view)->*list).size()) return nullptr;
  return &(object(view)->*list)[index];
}

}  // namespace

uint64_t covey_member_id(const covey_member* member) {
  return member != nullptr ? static_cast<uint64_t>(object(member)->id) : 0;
}

const char* covey_member_name(const covey_member* member) {
  return member != nullptr ? object(member)->name.c_str() : nullptr;
}

const char* covey_member_site(const covey_member* member) {
  return member != nullptr ? object(member)->site.c_str() : nullptr;
}

const char* covey_member_metadata(const covey_member* member, const char* key) {
  if (member == nullptr || key == nullptr) return nullptr;
  const covey::Metadata& metadata = object(member)->metadata;
  const auto found = metadata.find(key);
  return found != metadata.end() ? found->second.c_str() : nullptr;
}

const char* covey_member_metadata_key(const covey_member* member, size_t index) {
  if (member == nullptr || index >= object(member)->metadata.size()) return nullptr;
  return std::next(object(member)->metadata.begin(), static_cast<std::ptrdiff_t>(index))
      ->first.c_str();
}

int covey_member_is_observer(const covey_member* member) {
  return member != nullptr && object(member)->observer();
}

int covey_member_is_eligible(const covey_member* member) {
  return member != nullptr && object(member)->eligible();
}

uint64_t covey_view_number(const covey_view* view) {
  return view != nullptr ? object(view)->id.number : 0;
}

size_t covey_view_size(const covey_view* view) {
  return view != nullptr ? object(view)->members.size() : 0;
}

const covey_member* covey_view_member(const covey_view* view, size_t index) {
  return handle(element(view, &covey::View::members, index));
}

const covey_member* covey_view_joined(const covey_view* view, size_t index) {
  const covey::MemberId* id = element(view, &covey::View::joined, index);
  return id != nullptr ? handle(object(view)->find(*id)) : nullptr;
}

const covey_member* covey_view_changed(const covey_view* view, size_t index) {
  const covey::MemberId* id = element(view, &covey::View::changed, index);
  return id != nullptr ? handle(object(view)->find(*id)) : nullptr;
}

const covey_member* covey_view_departed(const covey_view* view, size_t index, const char** reason) {
  const covey::Departure* departure = element(view, &covey::View::departed, index);
  if (departure == nullptr) return nullptr;
  // The names are literals, so they end with a zero byte.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  if (reason != nullptr) *reason = to_string(departure->reason).data();
  return handle(&departure->member);
}

const covey_member* covey_view_transitional(const covey_view* view, size_t index) {
  const covey::MemberId* id = element(view, &covey::View::transitional, index);
  return id != nullptr ? handle(object(view)->find(*id)) : nullptr;
}

uint64_t covey_view_subgroup_number(const covey_view* view, size_t subgroup) {
  const covey::Subgroup* found = element(view, &covey::View::subgroups, subgroup);
  return found != nullptr ? found->id.number : 0;
}

const covey_member* covey_view_subgroup_member(const covey_view* view, size_t subgroup,
                                               size_t index) {
  const covey::Subgroup* found = element(view, &covey::View::subgroups, subgroup);
  if (found == nullptr || index >= found->members.size()) return nullptr;
  return handle(object(view)->find(found->members[index]));
}

const covey_member* covey_view_candidate(const covey_view* view) {
  return view != nullptr ? handle(object(view)->find(object(view)->candidate)) : nullptr;
}

const covey_member* covey_message_from(const covey_message* message) {
  return message != nullptr ? handle(&object(message)->from) : nullptr;
}

const void* covey_message_data(const covey_message* message) {
  if (message == nullptr) return nullptr;
  return object(message)->data.begin();
}

size_t covey_message_size(const covey_message* message) {
  return message != nullptr ? object(message)->data.size() : 0;
}

int covey_message_is_multicast(const covey_message* message) {
  return message != nullptr && object(message)->multicast;
}

uint64_t covey_message_sent_in(const covey_message* message) {
  return message != nullptr ? object(message)->sent_in.number : 0;
}

int covey_message_is_request(const covey_message* message) {
  return message != nullptr && object(message)->reply_to;
}

covey_message* covey_message_copy(const covey_message* message) {
  covey::Message* copy = nullptr;
  if (message != nullptr) covey::capi::guarded([&] { copy = new MessageCopy(*object(message)); });
  return reinterpret_cast<covey_message*>(copy);
}

void covey_message_free(covey_message* message) {
  delete static_cast<const MessageCopy*>(object(message));
}
