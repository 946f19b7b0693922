#pragma once

#include <gtest/gtest.h>
#include <boost/algorithm/hex.hpp>
#include <string>
#include <string_view>

#include "fixture_files.hpp"

namespace loopcurb::compatibility {

/// Returns the bytes that `golden.json` lists under `label`.
inline std::string get_golden_bytes(const std::string& label) {
  static const Json goldens = read_json_file(get_fixture_path("golden.json"));
  return boost::algorithm::unhex(goldens.value(label, ""));
}

inline void expect_golden_bytes(const std::string& label, std::string_view actual_bytes) {
  const std::string actual = boost::algorithm::hex_lower(std::string(actual_bytes));
  const std::string expected = boost::algorithm::hex_lower(get_golden_bytes(label));
  EXPECT_TRUE(actual == expected) << '"' << label << "\" is " << actual << "; expected " << expected;
}

}  // namespace loopcurb::compatibility
