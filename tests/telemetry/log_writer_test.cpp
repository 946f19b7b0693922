#include "log_writer.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

namespace loopcurb::telemetry {
namespace {

TEST(LogWriter, DropsLinesWithoutBlockingWhenReaderStalls) {
  std::array<int, 2> pipe_fds{};
  ASSERT_EQ(pipe(pipe_fds.data()), 0);
  {
    LogWriter writer(pipe_fds[1]);
    const std::string line(LogWriter::kMaxPendingBytes / 4, 'x');
    for (int i = 0; i < 10; ++i) writer.append_line(line);
    EXPECT_GE(writer.get_dropped_count(), 2);
    EXPECT_FALSE(writer.flush(std::chrono::milliseconds(10)));
    char first = 0;
    EXPECT_EQ(read(pipe_fds.at(0), &first, 1), 1);
    close(pipe_fds.at(0));
  }
  close(pipe_fds[1]);
}

}  // namespace
}  // namespace loopcurb::telemetry
