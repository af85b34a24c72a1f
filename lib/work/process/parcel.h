#pragma once

#include <map>
#include <string>

#include "process/instance_data.h"

namespace covey::process {

/// What one instance sends to another: a child's start, its reply, or a message. Packing throws
/// `Fault` if it is too large, and unpacking if it is damaged.
struct Parcel {
  xml::Tree content{"ProcessData"};
  Documents documents;
  std::map<std::string, std::string> notes;
  Origins::Table origins;
  /// For a reply: what the changed elements were at the child's start, and which it has appended
  /// to.
  xml::Tree base{"ProcessData"};
  xml::Names appended;
  std::string fault;  ///< For the reply of a child that has failed: the code.
  int depth = 0;      ///< For a start: how many parents wait above the child.

  /// Adds the documents that `content` refers to, and the origins of its texts.
  void complete(const InstanceData& from);
  /// Gives those to the instance, and the content to `element`.
  void deliver(InstanceData& to, xml::Element element);
  /// The id of the one that `PrimaryDocument` refers to, or empty.
  std::string primary_id() const;
};

Bytes pack(const Parcel& parcel);
Parcel unpack(const Bytes& bytes);

/// A start travels without its primary document, which is the child's own document.
Bytes pack_start(Parcel& parcel, Bytes& primary);
Parcel unpack_start(const Bytes& bytes, const Bytes& primary);

/// A parcel with only a primary document.
Parcel parcel_of(const std::string& id, Document document);
/// What a child that has completed gives its parent: the content of `message_to_parent`, or else
/// what it has changed.
Parcel reply_of(InstanceData& child);

}  // namespace covey::process
