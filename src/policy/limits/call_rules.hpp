#pragma once

#include <optional>

#include "loopcurb/policy/admission_types.hpp"

namespace loopcurb::policy {

/// Checks the rules that depend only on the request: its models, their prices and its tools.
std::optional<Refusal> check_request(const AdmissionRequest& request);

/// Returns the suffix of a refusal message, which names the caller's scope and `config_key`.
std::string format_rule_source(const AdmissionRequest& request, std::string_view config_key);

}  // namespace loopcurb::policy
