#include "console.hpp"

#include "console_files.hpp"

namespace loopcurb::admin {
namespace {

// Trusted Types make the browser reject every API that parses a string as markup.
constexpr std::string_view kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

std::string_view get_media_type(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  if (path.ends_with(".svg")) return "image/svg+xml";
  return "text/html; charset=utf-8";
}

}  // namespace

std::optional<net::Response> find_console_file(std::string_view path) {
  for (const auto& [url_path, content] : get_console_files()) {
    if (url_path != path) continue;
    return net::Response{.status = 200,
                         .headers = {{"Content-Type", get_media_type(path)},
                                     {"Content-Security-Policy", kContentSecurityPolicy},
                                     {"X-Content-Type-Options", "nosniff"},
                                     {"X-Frame-Options", "DENY"},
                                     {"Referrer-Policy", "no-referrer"},
                                     {"Cross-Origin-Resource-Policy", "same-origin"},
                                     {"Cache-Control", "no-cache"}},
                         .body = std::string(content.begin(), content.end())};
  }
  return std::nullopt;
}

}  // namespace loopcurb::admin
