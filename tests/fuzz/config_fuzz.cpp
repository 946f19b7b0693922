#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "loopcurb/app/config_file.hpp"

/// Property: any input yields a usable config, or an error that starts with the file name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto config = loopcurb::app::parse_config({reinterpret_cast<const char*>(data), size}, "fuzz.yaml");
  const bool is_valid =
      config ? config->prices && !config->upstreams.empty() : config.error().starts_with("fuzz.yaml:");
  if (!is_valid) std::abort();
  return 0;
}
