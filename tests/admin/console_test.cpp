#include <filesystem>
#include <fstream>
#include <iterator>

#include "admin_fixture.hpp"

namespace loopcurb::admin {
namespace {

TEST_F(AdminApiTest, ServesEveryConsoleFileUnchanged) {
  std::size_t file_count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(LOOPCURB_SOURCE_DIR "/src/admin/console")) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".d.ts")) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string expected_body(std::istreambuf_iterator<char>(file), {});

    const net::Response response = send_request("GET", name == "index.html" ? "/" : "/console/" + name, "", "");
    EXPECT_EQ(response.status, 200) << name << " is missing from console_files.cpp";
    EXPECT_TRUE(response.body == expected_body) << name;
    ++file_count;
  }
  EXPECT_GT(file_count, 0U);
}

}  // namespace
}  // namespace loopcurb::admin
