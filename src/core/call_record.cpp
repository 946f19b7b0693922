#include "loopcurb/core/call_record.hpp"

#include <algorithm>
#include <atomic>

namespace loopcurb {

CallId generate_call_id(Time now) {
  static std::atomic<CallId> last_id{0};
  const auto microseconds = static_cast<CallId>(now.time_since_epoch().count());
  CallId previous = last_id.load(std::memory_order_relaxed);
  while (!last_id.compare_exchange_weak(previous, std::max(previous + 1, microseconds), std::memory_order_relaxed)) {
  }
  return std::max(previous + 1, microseconds);
}

std::string_view get_outcome_name(RunOutcome outcome) {
  switch (outcome.state) {
    case RunState::running: return "running";
    case RunState::completed: return "completed";
    case RunState::abandoned: return "abandoned";
    case RunState::limited: break;
  }
  return get_enum_name(outcome.reason);
}

}  // namespace loopcurb
