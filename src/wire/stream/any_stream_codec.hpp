#pragma once

#include <variant>

#include "format_traits.hpp"
#include "loopcurb/wire/endpoint.hpp"
#include "stream/json_array_codec.hpp"
#include "stream/sse_codec.hpp"

namespace loopcurb::wire {

/// Holds the codec for a `Framing` without a heap allocation. This is the only list of the codec classes.
class AnyStreamCodec {
 public:
  AnyStreamCodec(Framing framing, const FormatTraits& traits) : codec_(make_codec(framing, traits)) {}

  StreamCodec& get() {
    return std::visit([](StreamCodec& codec) -> StreamCodec& { return codec; }, codec_);
  }

 private:
  using Storage = std::variant<SseCodec, JsonArrayCodec>;

  static Storage make_codec(Framing framing, const FormatTraits& traits) {
    switch (framing) {
      case Framing::json_array: return JsonArrayCodec();
      case Framing::sse:
      case Framing::buffered: break;  // a buffered response never calls its codec
    }
    return SseCodec(traits.sse_delimiter);
  }

  Storage codec_;
};

}  // namespace loopcurb::wire
