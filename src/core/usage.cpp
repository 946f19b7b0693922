#include "loopcurb/core/usage.hpp"

namespace loopcurb {

Usage& Usage::operator+=(const Usage& other) {
  visit_fields(*this,
               [&other](auto&... sum) { visit_fields(other, [&](const auto&... addend) { ((sum += addend), ...); }); });
  return *this;
}

}  // namespace loopcurb
