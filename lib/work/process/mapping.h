#pragma once

#include "process/flow.h"
#include "process/instance_data.h"

// How assigns move data between the process data and an operation's messages. All throw `Fault`.
namespace covey::process {

xml::Value value_of(const Flow& flow, const Assign& assign, xml::Element source, BranchData& data);
/// An assign that stands on its own.
void apply(const Flow& flow, const Assign& assign, BranchData& data);

/// The message that the operation's `output` makes. `to="." from="*"` is carried out first wherever
/// it stands, so that process data never overrides what the operation names.
xml::Tree request_of(const Flow& flow, const Activity& operation, BranchData& data);
/// An empty reply, whose root has the name of the `input`'s message.
xml::Tree empty_reply(const Activity& operation);
/// Whether the `input` takes the whole reply into the process data.
bool takes_everything(const Activity& operation);
/// Carries out the `input`: all of it or, after a fault, none.
void take_reply(const Flow& flow, const Activity& operation, xml::Tree reply, BranchData& data);

}  // namespace covey::process
