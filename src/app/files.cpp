#include "files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>

namespace loopcurb::app {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20U;

using FileHandle = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

std::unexpected<std::string> make_file_error(std::string_view operation, const std::filesystem::path& path,
                                             int error = errno) {
  return std::unexpected(
      fmt::format("cannot {} {}: {}", operation, path.string(), std::generic_category().message(error)));
}

}  // namespace

Result<std::string> read_file(const std::filesystem::path& path) {
  const FileHandle file(std::fopen(path.c_str(), "rbe"));
  if (!file) return make_file_error("read", path);
  std::string content;
  std::array<char, 16384> buffer{};
  while (!std::feof(file.get())) {
    content.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get())) return make_file_error("read", path);
    if (content.size() > kMaxFileBytes) return make_file_error("read", path, EFBIG);
  }
  return content;
}

Result<> replace_file(const std::filesystem::path& path, std::string_view content, std::filesystem::perms permissions) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::create_directories(path.parent_path(), error))
    fs::permissions(path.parent_path(), fs::perms::owner_all, error);
  if (error) return make_file_error("create", path.parent_path(), error.value());

  std::string temporary_path = path.string() + ".XXXXXX";
  const int descriptor = ::mkstemp(temporary_path.data());
  if (descriptor < 0) return make_file_error("write", path);
  const FileHandle file(::fdopen(descriptor, "w"));
  const bool is_written = file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
                          std::fflush(file.get()) == 0 && ::fchmod(descriptor, static_cast<mode_t>(permissions)) == 0 &&
                          ::fsync(descriptor) == 0 && std::rename(temporary_path.c_str(), path.c_str()) == 0;
  if (is_written) return {};
  const int error_number = errno;
  fs::remove(temporary_path, error);
  return make_file_error("write", path, error_number);
}

}  // namespace loopcurb::app
