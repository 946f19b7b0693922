#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "loopcurb/core/result.hpp"

namespace loopcurb::store {

/// A circular log of checksummed entries in a memory-mapped file. Appending makes no system call, and appended entries
/// survive a process crash. One thread at a time may append; any thread or process may read concurrently.
class RingBuffer {
 public:
  /// A byte offset that never wraps, so it also distinguishes passes over the buffer.
  using Position = std::uint64_t;

  struct Limits {
    std::size_t capacity = 0;  // a power of two
    std::size_t max_payload_size = 0;
  };

  /// Creates `file` if it is missing and preallocates its disk space.
  static Result<RingBuffer> open(const std::filesystem::path& file, Limits limits);
  static RingBuffer create_in_memory(Limits limits);

  Position get_tail() const;
  Position get_head() const;
  std::size_t get_used_bytes() const { return get_head() - get_tail(); }
  std::size_t get_free_bytes() const { return limits_.capacity - get_used_bytes(); }

  /// Returns the bytes occupied by an entry with `payload_size` bytes of payload.
  static constexpr std::size_t get_entry_size(std::size_t payload_size) { return kEntryHeaderBytes + payload_size; }

  /// Appends `prefix` + `suffix` as one entry. The caller must have checked `get_free_bytes`.
  Position append(std::string_view prefix, std::string_view suffix = {});
  /// `position` must have been returned by `append` or accepted by `read_checked`.
  std::string_view read_unchecked(Position position) const;
  /// Returns nullopt at the head and for a torn entry, as after a power failure.
  std::optional<std::string_view> read_checked(Position position) const;

  void prefetch(Position position) const { __builtin_prefetch(get_address(position)); }

  void set_tail(Position position);
  void set_head(Position position);

  /// Drops the pages from this process's resident set. They stay in the kernel's page cache.
  void release_memory() const;

 private:
  struct FileHeader;
  struct Unmapper {
    std::size_t size;
    void operator()(char* memory) const;
  };

  static constexpr std::size_t kEntryHeaderBytes = 8;

  RingBuffer(void* memory, Limits limits);
  static std::size_t get_file_size(Limits limits);
  FileHeader& get_file_header() const;
  char* get_address(Position position) const;

  std::unique_ptr<char, Unmapper> memory_;
  Limits limits_;
};

}  // namespace loopcurb::store
