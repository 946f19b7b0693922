#include "json_editor.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "format.hpp"

namespace loopcurb::wire {
namespace {

TEST(JsonEditor, ProducesValidJsonForAnyMixOfErasesAndInserts) {
  for (unsigned erase_mask = 0; erase_mask < 8; ++erase_mask) {
    for (unsigned insert_mask = 0; insert_mask < 8; ++insert_mask) {
      EditableJson document("[ 0 ,\n1, 2 ]");
      nlohmann::json expected = nlohmann::json::array();
      if ((insert_mask & 1U) != 0) {
        document.editor.prepend(document.get_root(), "7");
        expected.push_back(7);
      }
      for (unsigned i = 0; const json::Value element : document.get_root()) {
        ((erase_mask >> i) & 1U) != 0 ? document.editor.erase(document.get_root(), element) : expected.push_back(i);
        if (i++ == 1 && (insert_mask & 2U) != 0 && (erase_mask & 2U) == 0) {
          document.editor.insert_after(element, "8");
          expected.push_back(8);
        }
      }
      if ((insert_mask & 4U) != 0) {
        document.editor.append(document.get_root(), "9");
        expected.push_back(9);
      }
      EXPECT_EQ(nlohmann::json::parse(document.apply_edits(), nullptr, false), expected) << document.apply_edits();
    }
  }
}

TEST(JsonEditor, PreservesUneditedBytes) {
  EditableJson document("{ \"b\" : 1.50 ,\n \"a\":\"x\" , \"c\":{}\n}\n");
  document.editor.set(document.get_root(), "new", "true");
  document.editor.append_to_string(document["a"], "\"y");
  document.editor.set(document["c"], "d", "1");
  EXPECT_EQ(document.apply_edits(), "{ \"b\" : 1.50 ,\n \"a\":\"x\\\"y\" , \"c\":{\"d\":1},\"new\":true\n}\n");
}

}  // namespace
}  // namespace loopcurb::wire
