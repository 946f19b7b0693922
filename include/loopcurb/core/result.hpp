#pragma once

#include <expected>
#include <string>

namespace loopcurb {

/// A value, or an error message for the user.
template <class T = void>
using Result = std::expected<T, std::string>;

}  // namespace loopcurb
