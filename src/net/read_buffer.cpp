#include "read_buffer.hpp"

#include <cstring>

namespace loopcurb::net {
namespace {

/// A block is held only between a read and the next wait, so few are in use at once.
constexpr std::size_t kMaxFreeBlocks = 8;

thread_local std::vector<std::unique_ptr<ReadBuffer::Block>> free_blocks;

std::unique_ptr<ReadBuffer::Block> acquire_block() {
  if (free_blocks.empty()) return std::make_unique_for_overwrite<ReadBuffer::Block>();
  auto block = std::move(free_blocks.back());
  free_blocks.pop_back();
  return block;
}

}  // namespace

IoStatus ReadBuffer::fill(Socket& socket) {
  if (!block_) block_ = acquire_block();
  const std::size_t unconsumed_size = bytes_.size();
  if (unconsumed_size > 0) std::memmove(block_->data(), bytes_.data(), unconsumed_size);
  const IoResult read_result = socket.read(std::span(*block_).subspan(unconsumed_size));
  bytes_ = {block_->data(), unconsumed_size + read_result.size};
  if (read_result.status != IoStatus::ok) shrink();
  return read_result.status;
}

void ReadBuffer::shrink() {
  if (!block_) return;
  retained_.assign(bytes_.begin(), bytes_.end());
  if (retained_.empty()) retained_.shrink_to_fit();
  bytes_ = retained_;
  release_block();
}

void ReadBuffer::release_block() {
  if (block_ && free_blocks.size() < kMaxFreeBlocks) free_blocks.push_back(std::move(block_));
  block_.reset();
}

}  // namespace loopcurb::net
