#include "ring_buffer.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <new>

#include "loopcurb/core/file_descriptor.hpp"
#include "loopcurb/core/hash.hpp"

namespace loopcurb::store {
namespace {

constexpr std::size_t kFileHeaderBytes = 4096;

struct EntryHeader {
  std::uint32_t size = 0;
  std::uint32_t checksum = 0;
};

/// Includes `position`, so that a stale entry from an earlier pass over the buffer fails the check.
std::uint32_t compute_checksum(std::string_view entry, RingBuffer::Position position) {
  return static_cast<std::uint32_t>(combine_fingerprints(position, compute_fingerprint(entry)));
}

EntryHeader read_entry_header(const char* address) {
  EntryHeader header;
  std::memcpy(&header, address, sizeof header);
  return header;
}

}  // namespace

struct RingBuffer::FileHeader {
  std::atomic<Position> tail;
  std::atomic<Position> head;
};

void RingBuffer::Unmapper::operator()(char* memory) const { ::munmap(memory, size); }

RingBuffer::RingBuffer(void* memory, Limits limits)
    : memory_(static_cast<char*>(memory), Unmapper{get_file_size(limits)}), limits_(limits) {}

// An entry never wraps: one that starts near the end extends into padding after `capacity`.
std::size_t RingBuffer::get_file_size(Limits limits) {
  return kFileHeaderBytes + limits.capacity + get_entry_size(limits.max_payload_size);
}

Result<RingBuffer> RingBuffer::open(const std::filesystem::path& file, Limits limits) {
  const auto make_error = [&](int error) {
    return std::unexpected("cannot open and map " + file.string() + ": " + format_errno(error));
  };
  const FileDescriptor descriptor(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!descriptor) return make_error(errno);
  if (const int error = ::posix_fallocate(descriptor.get(), 0, static_cast<off_t>(get_file_size(limits))); error != 0) {
    return make_error(error);
  }
  void* memory = ::mmap(nullptr, get_file_size(limits), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor.get(), 0);
  if (memory == MAP_FAILED) return make_error(errno);
  return RingBuffer(memory, limits);
}

RingBuffer RingBuffer::create_in_memory(Limits limits) {
  void* memory = ::mmap(nullptr, get_file_size(limits), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {memory, limits};
}

RingBuffer::FileHeader& RingBuffer::get_file_header() const { return *reinterpret_cast<FileHeader*>(memory_.get()); }
char* RingBuffer::get_address(Position position) const {
  return memory_.get() + kFileHeaderBytes + (position & (limits_.capacity - 1));
}

RingBuffer::Position RingBuffer::get_tail() const { return get_file_header().tail.load(std::memory_order_acquire); }
RingBuffer::Position RingBuffer::get_head() const { return get_file_header().head.load(std::memory_order_acquire); }
void RingBuffer::set_tail(Position position) { get_file_header().tail.store(position, std::memory_order_release); }
void RingBuffer::set_head(Position position) { get_file_header().head.store(position, std::memory_order_release); }

RingBuffer::Position RingBuffer::append(std::string_view prefix, std::string_view suffix) {
  const Position position = get_head();
  char* const start = get_address(position) + kEntryHeaderBytes;
  prefix.copy(start, prefix.size());
  suffix.copy(start + prefix.size(), suffix.size());
  const std::string_view entry(start, prefix.size() + suffix.size());
  const EntryHeader header{static_cast<std::uint32_t>(entry.size()), compute_checksum(entry, position)};
  std::memcpy(get_address(position), &header, sizeof header);
  set_head(position + get_entry_size(entry.size()));
  return position;
}

std::string_view RingBuffer::read_unchecked(Position position) const {
  return {get_address(position) + kEntryHeaderBytes, read_entry_header(get_address(position)).size};
}

std::optional<std::string_view> RingBuffer::read_checked(Position position) const {
  if (position >= get_head()) return std::nullopt;
  const std::string_view entry = read_unchecked(position);
  if (entry.size() > limits_.max_payload_size) return std::nullopt;
  if (compute_checksum(entry, position) != read_entry_header(get_address(position)).checksum) return std::nullopt;
  return entry;
}

void RingBuffer::release_memory() const { ::madvise(memory_.get(), get_file_size(limits_), MADV_DONTNEED); }

}  // namespace loopcurb::store
