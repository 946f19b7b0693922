#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "loopcurb/wire/endpoint.hpp"
#include "proxy/request_target.hpp"

/// Property: an accepted target cannot escape its upstream's base URL, and is forwarded unchanged.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view target(reinterpret_cast<const char*>(data), size);
  const auto request_target = loopcurb::proxy::parse_request_target(target);
  if (!request_target) return 0;
  const bool is_valid = target.contains(request_target->raw_path) && !(request_target->path + "/").contains("/../") &&
                        (request_target->raw_path.empty() || request_target->raw_path.starts_with('/'));
  if (!is_valid) std::abort();
  for (const char* method : {"GET", "POST"}) {
    if (!request_target->path.contains(
            loopcurb::wire::classify_endpoint(method, request_target->path, request_target->query).model))
      std::abort();
  }
  return 0;
}
