#include "json.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "format.hpp"

namespace loopcurb::wire {
namespace {

bool is_valid(std::string_view text) { return json::Document().parse(text).has_value(); }

TEST(Json, ValidatesMutatedTextsLikeReferenceParser) {
  const std::string sample =
      R"({"a":[1,-0.5e+3,true,false,null,{}],"text":"line\nbreak \"quoted\" \\ \u00e9 \/ and enough plain text to )"
      R"(fill more than one block \\\\\t of the escape check \\d \r","b":{"c":[[],["é"]]}})";
  constexpr std::string_view kAlphabet = "\"\\{}[],:01e.-+untx \n";
  std::mt19937 random(3);
  for (int iteration = 0; iteration < 5000; ++iteration) {
    std::string text = std::string(random() % 64, ' ') + sample;
    for (int change = 0; change <= iteration % 3; ++change) {
      text.replace(random() % text.size(), random() % 2, random() % 2, kAlphabet[random() % kAlphabet.size()]);
    }
    // nlohmann::json rejects numbers outside the range of a double, which JSON allows.
    const auto is_out_of_range = [&text] {
      try {
        return nlohmann::json::parse(text).is_discarded();
      } catch (const nlohmann::json::exception& error) {
        return error.id == 406;
      }
    };
    if (is_valid(text) != nlohmann::json::accept(text)) {
      ASSERT_TRUE(is_out_of_range()) << text;
    }
  }
}

TEST(Json, RejectsNestingAboveMaxDepth) {
  EXPECT_TRUE(is_valid(std::string(256, '[') + std::string(256, ']')));
  EXPECT_FALSE(is_valid(std::string(257, '[') + std::string(257, ']')));
  EXPECT_FALSE(is_valid(std::string(100000, '[')));
}

TEST(Json, RejectsMoreThanMaxValues) {
  EXPECT_TRUE(json::Document().parse("[1,2,3,4,5,6]", 7));
  EXPECT_FALSE(json::Document().parse("[1,2,3,4,5,6]", 6));
}

TEST(Json, DecodesEscapesAndReplacesLoneSurrogates) {
  EXPECT_EQ(EditableJson(R"({"t":"a\n\u20ac\ud83d\ude00\ud83d!"})")["t"].get_text(), "a\n€😀\uFFFD!");
}

TEST(Json, ReadsCountsWithinRange) {
  const EditableJson document(R"({"n":1e3,"big":1e99,"negative":-1})");
  EXPECT_EQ(document["n"].get_count(), 1000);
  EXPECT_EQ(document["big"].get_count(), 100'000'000'000);
  EXPECT_EQ(document["negative"].get_count(), std::nullopt);
}

TEST(Json, DistinguishesAbsentFromNull) {
  const EditableJson document(R"({"a":{"b":null}})");
  EXPECT_TRUE(document["a"]["b"].is_present());
  EXPECT_FALSE(document["a"]["b"]);
  EXPECT_FALSE(document["absent"]["b"].is_present());
}

TEST(Json, QuotesStringWithEscapes) {
  EXPECT_EQ(nlohmann::json::parse(json::quote_string("\"\\\n\x01é")), "\"\\\n\x01é");
}

}  // namespace
}  // namespace loopcurb::wire
