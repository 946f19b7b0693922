#include "run.hpp"

namespace loopcurb::policy {

bool LoopDetector::record_step(Fingerprint step_fingerprint, std::int64_t repeats) {
  bool is_looping = false;
  streaks.resize(recent_steps.size());
  for (std::size_t offset = 0; offset < recent_steps.size(); ++offset) {
    streaks[offset] = recent_steps[offset] == step_fingerprint ? streaks[offset] + 1 : 0;
    is_looping = is_looping || streaks[offset] >= static_cast<std::int64_t>(offset + 1) * (repeats - 1);
  }
  if (recent_steps.size() == kMaxCycleLength) recent_steps.pop_back();
  recent_steps.insert(recent_steps.begin(), step_fingerprint);
  return is_looping;
}

}  // namespace loopcurb::policy
