#include <gtest/gtest.h>

#include "loopcurb/core/call_record.hpp"
#include "loopcurb/core/codec.hpp"
#include "loopcurb/core/hash.hpp"
#include "loopcurb/core/text.hpp"

namespace loopcurb {
namespace {

struct OldRecord {
  std::int64_t number = 0;
  static void visit_fields(auto& o, auto&& visit) { visit(o.number); }
};

struct NewRecord {
  std::int64_t number = 0;
  std::string added = "default";
  static void visit_fields(auto& n, auto&& visit) { visit(n.number, n.added); }
};

TEST(Codec, DefaultsAppendedFieldInOldDataAndSkipsItInOldCode) {
  const auto upgraded = decode<std::vector<NewRecord>>(encode(std::vector<OldRecord>{{-5}, {kMaxAmount}})).value();
  EXPECT_EQ(upgraded.at(0).number, -5);
  EXPECT_EQ(upgraded.at(1).added, "default");
  EXPECT_EQ(decode<std::vector<OldRecord>>(encode(upgraded))->at(1).number, kMaxAmount);
}

TEST(Codec, RejectsTruncatedRecord) {
  const std::string bytes(encode(CallRecord{.id = 1, .team = "support", .tool_calls = {{.tool = "lookup"}}}));
  EXPECT_EQ(decode<CallRecord>(bytes)->tool_calls.at(0).tool, "lookup");
  for (std::size_t size = 0; size < bytes.size(); ++size) EXPECT_FALSE(decode<CallRecord>(bytes.substr(0, size)));
}

// The keys in a data directory or shared store are derived from these values, so they must never change.
TEST(Fingerprints, MatchesGoldenValues) {
  EXPECT_EQ(compute_fingerprint(""), 0x2D06800538D394C2U);
  EXPECT_EQ(combine_fingerprints(0, 0), 0xD6E8FEB8B0B1032BU);
}

TEST(Money, FormatsExactly) {
  EXPECT_EQ(format_usd(260'000), "0.00026");
  EXPECT_EQ(format_usd(-1), "-0.000000001");
  EXPECT_EQ(format_usd(from_usd(500)), "500");
  EXPECT_EQ(from_usd(1e300), kMaxAmount);
}

TEST(Text, MatchesPatternsTruncatesAndEscapes) {
  EXPECT_TRUE(matches_pattern("gpt-*-m?ni*", "gpt-5.4-mini"));
  EXPECT_FALSE(matches_pattern("gpt-*-mini", "gpt-5-mini-x"));
  EXPECT_EQ(truncate_utf8("a€", 3), "a");
  EXPECT_EQ(escape_control_characters("é \"a\"\r\n\x1b[2J\xff"), R"(é "a"\r\n\x1b[2J\xff)");
}

}  // namespace
}  // namespace loopcurb
