#include "loopcurb/policy/adaptive_rate_limiter.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>

namespace loopcurb::policy {
namespace {

using namespace std::chrono_literals;

struct ProviderSettings {
  const char* name;
  double per_second;
  double burst;
  bool fixed_window;
  bool sends_headers;
  double stated_limit = 0;  // if different from `burst`
};

std::ostream& operator<<(std::ostream& out, const ProviderSettings& provider) { return out << provider.name; }

/// Simulates a provider's rate limit.
class SimulatedProvider {
 public:
  explicit SimulatedProvider(const ProviderSettings& settings) : settings_(settings), available_(settings.burst) {}

  RateLimitInfo handle_request(double second) {
    const double window = settings_.burst / settings_.per_second;
    const double window_remaining = window - std::fmod(second, window);
    if (!settings_.fixed_window)
      available_ = std::min(settings_.burst, available_ + (second - last_request_second_) * settings_.per_second);
    if (settings_.fixed_window && std::floor(second / window) > std::floor(last_request_second_ / window))
      available_ = settings_.burst;
    last_request_second_ = second;

    RateLimitInfo limit_info{.limited = available_ < 1};
    if (!limit_info.limited) --available_;
    const double seconds_until_available =
        settings_.fixed_window ? window_remaining : (1 - available_) / settings_.per_second;
    const double seconds_until_full =
        settings_.fixed_window ? window_remaining : (settings_.burst - available_) / settings_.per_second;
    if (limit_info.limited)
      limit_info.retry_after =
          std::chrono::ceil<std::chrono::seconds>(std::chrono::duration<double>(seconds_until_available));
    if (settings_.sends_headers) {
      limit_info.requests = {static_cast<std::int64_t>(std::max(settings_.burst, settings_.stated_limit)),
                             static_cast<std::int64_t>(available_),
                             std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds_until_full))};
    }
    return limit_info;
  }

 private:
  ProviderSettings settings_;
  double available_;
  double last_request_second_ = 0;
};

class Pacing : public ::testing::TestWithParam<ProviderSettings> {};

TEST_P(Pacing, UsesNinetyPercentOfLimitWithUnderTwoPercentRejected) {
  constexpr int kCallCount = 3000;
  const Time start = std::chrono::sys_days(std::chrono::year(2027) / 1 / 2);
  AdaptiveRateLimiter limiter;
  SimulatedProvider provider(GetParam());
  std::multimap<Time, std::pair<AdaptiveRateLimiter::SendMarker, RateLimitInfo>> responses;
  int accepted_count = 0;
  int rejected_count = 0;
  Time now = start;
  for (; accepted_count < kCallCount && now < start + 1h; now += 3ms) {
    for (; !responses.empty() && responses.begin()->first <= now; responses.erase(responses.begin())) {
      limiter.record_response(1, responses.begin()->second.first, responses.begin()->second.second, now);
    }
    while (responses.size() < 50 && limiter.get_delay(1, 0, now) <= 0s) {
      const RateLimitInfo limit_info = provider.handle_request(to_seconds(now - start));
      ++(limit_info.limited ? rejected_count : accepted_count);
      responses.emplace(now + (limit_info.limited ? 10ms : 20ms + accepted_count * 37 % 200 * 1ms),
                        std::pair(limiter.record_request(1, 0, now), limit_info));
    }
  }
  const double utilization = accepted_count / (GetParam().burst + GetParam().per_second * to_seconds(now - start));
  std::cout << GetParam() << ": " << utilization << " of the limit, " << rejected_count << " refused\n";
  EXPECT_GE(utilization, 0.9);
  EXPECT_LT(rejected_count * 50, accepted_count + rejected_count);
}

INSTANTIATE_TEST_SUITE_P(, Pacing,
                         ::testing::Values(ProviderSettings{"MinuteBucket", 10, 600, false, true},
                                           ProviderSettings{"SecondBucket", 50, 50, false, true},
                                           ProviderSettings{"QuantisedMinute", 50, 50, false, true, 3000},
                                           ProviderSettings{"SecondWindow", 50, 50, true, true},
                                           ProviderSettings{"MinuteWindow", 5, 300, true, true},
                                           ProviderSettings{"SilentMinuteBucket", 10, 600, false, false},
                                           ProviderSettings{"SilentSecondBucket", 50, 50, false, false}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace loopcurb::policy
