#include "stream/json_array_codec.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "decoding.hpp"

namespace loopcurb::wire {
namespace {

TEST(JsonArrayCodec, DecodesElementsForEverySplit) {
  struct Case {
    std::string_view stream;
    std::vector<std::string> expected;  // the last frame holds the closing bracket
  };
  const std::vector<Case> cases = {
      {"[]", {""}},
      {"[{\"a\":1}\n,\r\n{\"b\":[{},{}]}\n]", {R"({"a":1})", R"({"b":[{},{}]})", ""}},
      {R"([{"a":"}\"{"},{"b":"\\"}])", {R"({"a":"}\"{"})", R"({"b":"\\"})", ""}},
      {R"([{"a":1},{"b":"\)", {R"({"a":1})", ""}},
  };
  for (const auto& [stream, expected] : cases) expect_payloads_for_every_split(JsonArrayCodec(), stream, expected);
}

TEST(JsonArrayCodec, MarksOnlyClosingBracketAsTerminator) {
  JsonArrayCodec codec;
  std::string_view input = "[{}]";
  EXPECT_FALSE(codec.decode_frame(input, false).value().is_terminator);
  EXPECT_FALSE(codec.decode_frame(input, false).has_value());
  EXPECT_TRUE(codec.decode_frame(input, true).value().is_terminator);
}

TEST(JsonArrayCodec, WritesValidArrayForAnyMixOfDroppedAndInsertedElements) {
  for (unsigned forward_mask = 0; forward_mask < 8; ++forward_mask) {
    for (unsigned insert_mask = 0; insert_mask < 8; ++insert_mask) {
      JsonArrayCodec codec;
      std::string_view input = R"([{"n":0},{"n":1},{"n":2}])";
      std::string out;
      nlohmann::json expected = nlohmann::json::array();
      for (unsigned index = 0; index < 3; ++index) {
        const Frame frame = codec.decode_frame(input, false).value();
        if (((insert_mask >> index) & 1U) != 0) {
          codec.encode_frame("", "{}", out);
          expected.push_back(nlohmann::json::object());
        }
        if (((forward_mask >> index) & 1U) != 0) {
          codec.forward_frame(frame, out);
          expected.push_back(nlohmann::json{{"n", index}});
        }
        codec.write_keep_alive(out);
      }
      codec.write_terminator(out);
      EXPECT_EQ(nlohmann::json::parse(out, nullptr, false).dump(), expected.dump()) << out;
    }
  }
}

}  // namespace
}  // namespace loopcurb::wire
