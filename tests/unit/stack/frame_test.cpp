#include "stack/frame.h"

#include <doctest/doctest.h>

namespace covey {
namespace {

constexpr std::uint64_t test_cluster = 0x0102030405060708;

std::string sample_frame() {
  Batch batch{.origin = MemberId{0x11}, .destination = MemberId{0x22}, .headers = "head"};
  batch.body = Bytes(std::string("body"));
  Frame frame = encode_frame(test_cluster, std::move(batch));
  return frame.head.append(frame.body.view());
}

FrameFault fault_in(std::string frame) {
  Batch batch;
  return decode_frame(test_cluster, Bytes(std::move(frame)), batch);
}

}  // namespace

TEST_CASE("a frame of wire version 1 has its documented layout") {
  using namespace std::string_literals;
  CHECK(sample_frame() ==
        "CV\1"
        "\1\2\3\4\5\6\7\10"
        "\0\0\0\0\0\0\0\x11"
        "\0\0\0\0\0\0\0\x22"
        "\0\4"
        "headbody"s);
}

TEST_CASE("a frame decodes to what was encoded") {
  Batch batch;
  REQUIRE(decode_frame(test_cluster, Bytes(sample_frame()), batch) == FrameFault::none);
  CHECK(batch.origin == MemberId{0x11});
  CHECK(batch.destination == MemberId{0x22});
  CHECK(batch.headers == "head");
  CHECK(batch.body.view() == "body");
}

TEST_CASE("a frame that is cut short, foreign or of another version is told apart") {
  for (std::size_t size = 0; size < frame_prefix_bytes + 4; ++size) {
    CHECK(fault_in(sample_frame().substr(0, size)) == FrameFault::malformed);
  }
  CHECK(fault_in(sample_frame().replace(0, 1, "X")) == FrameFault::malformed);
  CHECK(fault_in(sample_frame().replace(2, 1, "\2")) == FrameFault::other_version);
  CHECK(fault_in(sample_frame().replace(5, 1, "X")) == FrameFault::other_cluster);
}

}  // namespace covey
