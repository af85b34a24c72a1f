#pragma once

#include <string>

#include "covey/step.h"

// A step's `await` or `signal` key is a text in which `{NAME}` stands for a value of the instance.
namespace covey::process {

/// Throws `ConfigError` unless its braces are in pairs, each around a name.
void check_signal_key(const std::string& pattern);
/// Returns the key as the store has it. Throws `PermanentFailure` if a value is missing or empty,
/// since the instance would then share its key with others.
std::string signal_key(const std::string& pattern, const StepContext& context);

}  // namespace covey::process
