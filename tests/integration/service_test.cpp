#include "loopcurb/app/service.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <set>
#include <thread>

#include "loopcurb/app/config_file.hpp"
#include "support/temp_directory.hpp"

namespace loopcurb::app {
namespace {

using ThreadIds = std::set<std::string>;

ThreadIds list_thread_ids() {
  ThreadIds ids;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) ids.insert(task.path().filename());
  return ids;
}

std::ptrdiff_t count_threads_started_since(const ThreadIds& earlier_ids) {
  return std::ranges::count_if(list_thread_ids(), [&](const std::string& id) { return !earlier_ids.contains(id); });
}

policy::Config make_service_config(std::string_view proxy_address, std::string_view admin_address) {
  return parse_config(
             fmt::format("listen: '{}'\nadmin: {{listen: '{}'}}\nupstreams: {{openai: {{url: 'http://127.0.0.1:1'}}}}\n"
                         "teams: {{support: {{budgets: [{{usd: 1, per: day}}]}}}}",
                         proxy_address, admin_address))
      .value();
}

// Restoring the budgets takes seconds for a large config, and a task that runs meanwhile reads incomplete state. The
// restore reads the clock, which lets the test inspect the process at that point without depending on its duration.
TEST(Service, StartsOnlyStorageThreadsBeforeBudgetsAreRestored) {
  const TempDirectory reference_dir;
  ThreadIds initial_ids = list_thread_ids();
  const auto reference_storage = store::Storage::open({.data_dir = reference_dir.get_path()}).value();
  const std::ptrdiff_t storage_thread_count = count_threads_started_since(initial_ids);

  initial_ids = list_thread_ids();
  std::ptrdiff_t thread_count_at_restore = 0;
  const Clock clock = [&, test_thread_id = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == test_thread_id)
      thread_count_at_restore = count_threads_started_since(initial_ids);
    return get_system_time();
  };
  const TempDirectory data_dir;
  const auto service = Service::start(make_service_config("0", "0"), data_dir.get_path(), clock);

  ASSERT_TRUE(service) << service.error();
  // The lower bound shows that the clock was read after the storage was opened.
  EXPECT_GE(thread_count_at_restore, 1);
  EXPECT_LE(thread_count_at_restore, storage_thread_count);
  EXPECT_GT(count_threads_started_since(initial_ids), storage_thread_count);
}

TEST(Service, ReleasesDataDirectoryWhenListenerCannotBind) {
  const TempDirectory other_data_dir;
  const auto other_service = Service::start(make_service_config("0", "0"), other_data_dir.get_path()).value();
  const std::string used_address = other_service->get_admin_url().substr(std::string_view("http://").size());

  const TempDirectory data_dir;
  const auto get_start_error = [&](std::string_view proxy_address, std::string_view admin_address) {
    return Service::start(make_service_config(proxy_address, admin_address), data_dir.get_path()).error_or("");
  };
  EXPECT_THAT(get_start_error(used_address, "0"), testing::EndsWith("(config key: listen)"));
  EXPECT_THAT(get_start_error("0", used_address), testing::EndsWith("(config key: admin.listen)"));
  EXPECT_FALSE(exists(data_dir.get_path() / "admin-url"));
  EXPECT_EQ(get_start_error("0", "0"), "");
}

}  // namespace
}  // namespace loopcurb::app
