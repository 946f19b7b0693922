#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "socket.hpp"

namespace loopcurb::net {

/// Bytes that were read but not yet consumed. They are stored in a block from a thread-local pool, which a waiting
/// connection releases.
class ReadBuffer {
 public:
  static constexpr std::size_t kCapacity = std::size_t{65} << 10U;
  using Block = std::array<char, kCapacity>;

  ReadBuffer() = default;
  ~ReadBuffer() { release_block(); }
  ReadBuffer(const ReadBuffer&) = delete;
  ReadBuffer& operator=(const ReadBuffer&) = delete;

  /// Performs one read. `fill` and `shrink` invalidate views of consumed bytes.
  IoStatus fill(Socket& socket);
  /// Releases the block and retains only the unconsumed bytes.
  void shrink();

  std::span<char> get_bytes() const { return bytes_; }
  bool empty() const { return bytes_.empty(); }
  bool is_full() const { return bytes_.size() == kCapacity; }
  void consume(std::size_t size) { bytes_ = bytes_.subspan(size); }
  void clear() { bytes_ = {}; }

 private:
  void release_block();

  std::unique_ptr<Block> block_;
  std::string retained_;
  std::span<char> bytes_;  // points into `block_` if there is one, otherwise into `retained_`
};

}  // namespace loopcurb::net
