#include "stacks.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace covey::fuzz;
  // The reader skips a leading colon, and with it the text is the path of no file.
  return read_or_refuse([&] { check_stack(":" + std::string(as_text(data, size))); });
}
