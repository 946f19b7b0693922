#pragma once

#include <cstdint>

#include "loopcurb/core/call_record.hpp"

namespace loopcurb::telemetry {

void log_run(const RunSummary& run);
std::int64_t get_dropped_log_line_count();

}  // namespace loopcurb::telemetry
