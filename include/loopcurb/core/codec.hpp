#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

/// The binary encoding of stored records. A struct opts in with `static void visit_fields(auto& self, auto&& visit)`.
/// Each struct is prefixed with its size, so an appended field decodes as its default from older data.
namespace loopcurb {
namespace codec {

template <class T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

/// Fingerprints and ids use their full width and are copied verbatim; other numbers are varints.
template <class T>
concept FixedWidth = std::is_same_v<T, std::uint64_t> || std::is_same_v<T, std::uint16_t>;

template <class T>
concept Record = requires(T& value) { T::visit_fields(value, [](auto & ...) {}); };

class Writer {
 public:
  explicit Writer(std::string& buffer) : buffer_(buffer) {}

  std::string_view get_bytes() const { return {buffer_.data(), size_}; }

  template <Scalar T>
  void write(T value) {
    if constexpr (FixedWidth<T>) {
      write_bytes(&value, sizeof value);
    } else {
      const auto number = static_cast<std::int64_t>(value);
      write_varint((static_cast<std::uint64_t>(number) << 1U) ^ static_cast<std::uint64_t>(number >> 63));
    }
  }

  template <class Rep, class Ratio>
  void write(std::chrono::duration<Rep, Ratio> value) {
    write(value.count());
  }

  template <class C, class D>
  void write(std::chrono::time_point<C, D> value) {
    write(value.time_since_epoch());
  }

  void write(const std::string& text) {
    write_varint(text.size());
    if (!text.empty()) write_bytes(text.data(), text.size());
  }

  template <class T>
  void write(const std::vector<T>& items) {
    write_varint(items.size());
    for (const T& item : items) write(item);
  }

  template <Record T>
  void write(const T& record) {
    std::uint32_t size = 0;
    write_bytes(&size, sizeof size);
    const std::size_t start = size_;
    T::visit_fields(record, [this](const auto&... field) { (this->write(field), ...); });
    size = static_cast<std::uint32_t>(size_ - start);
    std::memcpy(&buffer_[start - sizeof size], &size, sizeof size);
  }

 private:
  char* ensure_capacity(std::size_t size) {
    if (size_ + size > buffer_.size()) [[unlikely]]
      buffer_.resize(2 * (size_ + size));
    return buffer_.data() + size_;
  }

  void write_bytes(const void* data, std::size_t size) {
    std::memcpy(ensure_capacity(size), data, size);
    size_ += size;
  }

  [[gnu::always_inline]] void write_varint(std::uint64_t number) {
    if (number >= 0x80 || size_ == buffer_.size()) [[unlikely]] {
      write_long_varint(number);
      return;
    }
    buffer_[size_++] = static_cast<char>(number);
  }

  [[gnu::noinline]] void write_long_varint(std::uint64_t number) {
    char* const start = ensure_capacity(10);
    char* out = start;
    for (; number >= 0x80; number >>= 7U) *out++ = static_cast<char>(number | 0x80U);
    *out++ = static_cast<char>(number);
    size_ += static_cast<std::size_t>(out - start);
  }

  std::string& buffer_;
  std::size_t size_ = 0;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : remaining_(bytes) {}

  bool is_valid() const { return is_valid_; }

  template <Scalar T>
  void read(T& value) {
    if constexpr (FixedWidth<T>) {
      read_fixed(value);
    } else {
      const std::uint64_t number = read_varint();
      value = static_cast<T>(static_cast<std::int64_t>((number >> 1U) ^ (0 - (number & 1U))));
    }
  }

  template <class Rep, class Ratio>
  void read(std::chrono::duration<Rep, Ratio>& value) {
    Rep count{};
    read(count);
    value = std::chrono::duration<Rep, Ratio>(count);
  }

  template <class C, class D>
  void read(std::chrono::time_point<C, D>& value) {
    D since_epoch{};
    read(since_epoch);
    value = std::chrono::time_point<C, D>(since_epoch);
  }

  void read(std::string& text) { text = read_bytes(read_varint()); }

  template <class T>
  void read(std::vector<T>& items) {
    const std::uint64_t count = read_varint();
    is_valid_ = is_valid_ && count <= remaining_.size();
    items.assign(is_valid_ ? count : 0, T{});
    for (T& item : items) read(item);
  }

  template <Record T>
  void read(T& record) {
    std::uint32_t size = 0;
    read_fixed(size);
    Reader inner(read_bytes(size));
    T::visit_fields(record,
                    [&inner](auto&... field) { ((inner.remaining_.empty() ? void() : inner.read(field)), ...); });
    is_valid_ = is_valid_ && inner.is_valid_;
  }

 private:
  std::string_view read_bytes(std::size_t size) {
    is_valid_ = is_valid_ && size <= remaining_.size();
    const std::string_view bytes = remaining_.substr(0, size);
    remaining_.remove_prefix(bytes.size());
    return bytes;
  }

  template <class T>
  void read_fixed(T& value) {
    const std::string_view bytes = read_bytes(sizeof value);
    if (bytes.size() == sizeof value) std::memcpy(&value, bytes.data(), bytes.size());
  }

  std::uint64_t read_varint() {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && !remaining_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(remaining_.front());
      remaining_.remove_prefix(1);
      number |= static_cast<std::uint64_t>(byte & 0x7FU) << shift;
      if (byte < 0x80) return number;
    }
    is_valid_ = false;
    return 0;
  }

  std::string_view remaining_;
  bool is_valid_ = true;
};

inline thread_local std::string scratch_buffer;

}  // namespace codec

/// The result is valid until this thread's next call of `encode`.
template <class T>
std::string_view encode(const T& value) {
  codec::Writer writer(codec::scratch_buffer);
  writer.write(value);
  return writer.get_bytes();
}

template <class T>
std::optional<T> decode(std::string_view bytes) {
  std::optional<T> value(std::in_place);
  codec::Reader reader(bytes);
  reader.read(*value);
  if (!reader.is_valid()) value.reset();
  return value;
}

}  // namespace loopcurb
