#include "config/text.h"
#include "stacks.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace covey;
  return fuzz::read_or_refuse([&] {
    const std::string text = config::decode_text(fuzz::as_text(data, size), "input");
    // These could name any file of this machine.
    for (const char* word : {"include", "stack-file", "configurationFile"}) {
      if (text.find(word) != std::string::npos) return;
    }
    if (text.starts_with('<')) fuzz::check_stack(text);
  });
}
