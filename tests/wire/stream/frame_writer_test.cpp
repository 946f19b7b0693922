#include "stream/frame_writer.hpp"

#include <gtest/gtest.h>

#include "stream/sse_codec.hpp"

namespace loopcurb::wire {
namespace {

TEST(FrameWriter, NamesFramesOnlyForTypedEvents) {
  for (const bool has_typed_events : {false, true}) {
    SseCodec codec("\n\n");
    FrameWriter writer(codec, {.has_typed_events = has_typed_events});
    std::string out;
    writer.set_output(out);
    writer.write_event(R"({"type":"a"})");
    EXPECT_EQ(out, std::string(has_typed_events ? "event: a\n" : "") + "data: {\"type\":\"a\"}\n\n");
  }
}

TEST(FrameWriter, ForwardsRawBytesUntilRenumberingStarts) {
  SseCodec codec("\n\n");
  FrameWriter writer(codec, {.has_typed_events = true});
  std::string out;
  writer.set_output(out);
  const Frame frame{.raw = "data:{\"sequence_number\":9}\r\n\r\n", .data = R"({"sequence_number":9})"};
  writer.renumber_from(std::nullopt);
  writer.forward_frame(frame);
  EXPECT_EQ(out, frame.raw);

  out.clear();
  writer.renumber_from(3);
  writer.forward_frame(frame);
  writer.renumber_from(7);
  writer.forward_frame({.raw = ": comment\n\n"});
  writer.write_event("{}");
  EXPECT_EQ(out, "data: {\"sequence_number\":3}\n\n: comment\n\ndata: {\"sequence_number\":4}\n\n");
}

}  // namespace
}  // namespace loopcurb::wire
