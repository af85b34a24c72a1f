#include "config/text.h"
#include "stacks.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace covey;
  return fuzz::read_or_refuse([&] {
    const std::string text = config::decode_text(fuzz::as_text(data, size), "input");
    // An include could name any file of this machine.
    if (text.starts_with('<') && text.find("include") == std::string::npos) fuzz::check_stack(text);
  });
}
