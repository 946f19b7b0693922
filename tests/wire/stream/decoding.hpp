#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "stream/frame_reader.hpp"

namespace loopcurb::wire {

/// Decodes `chunks` as one stream and returns the payload of each frame. Checks that the frames cover every byte.
inline std::vector<std::string> decode_chunks(StreamCodec& codec, const std::vector<std::string_view>& chunks) {
  FrameReader reader(codec);
  std::vector<std::string> payloads;
  std::string input;
  std::string raw;
  const auto collect_frame = [&](const Frame& frame) {
    raw += frame.raw;
    payloads.emplace_back(frame.data);
  };
  for (const std::string_view chunk : chunks) {
    std::string read_buffer(chunk);
    input += chunk;
    reader.push(read_buffer);
    while (const auto frame = reader.read_frame()) collect_frame(*frame);
    std::ranges::fill(read_buffer, '#');
  }
  while (const auto frame = reader.read_final_frame()) collect_frame(*frame);
  EXPECT_EQ(raw, input);
  return payloads;
}

/// Checks that a copy of `codec` decodes `stream` to `expected`, for every split into up to three chunks.
template <typename Codec>
void expect_payloads_for_every_split(const Codec& codec, std::string_view stream,
                                     const std::vector<std::string>& expected) {
  for (std::size_t first = 0; first <= stream.size(); ++first) {
    for (std::size_t second = first; second <= stream.size(); ++second) {
      Codec copy = codec;
      ASSERT_EQ(
          decode_chunks(copy, {stream.substr(0, first), stream.substr(first, second - first), stream.substr(second)}),
          expected)
          << ::testing::PrintToString(stream) << " split at " << first << " and " << second;
    }
  }
}

}  // namespace loopcurb::wire
