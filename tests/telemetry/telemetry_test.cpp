#include "loopcurb/telemetry/telemetry.hpp"

#include <gtest/gtest.h>

namespace loopcurb::telemetry {
namespace {

TEST(IdentifyScraper, RecognizesPrometheusByTimeoutHeader) {
  const Headers prometheus{{"User-Agent", "Prometheus/2.42"}, {"X-Prometheus-Scrape-Timeout-Seconds", "10"}};
  EXPECT_EQ(identify_scraper("/metrics", {{"User-Agent", "curl/8"}}), "");
  EXPECT_EQ(identify_scraper("/metrics", prometheus), "Prometheus/2.42 /metrics");
  EXPECT_NE(identify_scraper("/metrics?replica=a", prometheus), identify_scraper("/metrics?replica=b", prometheus));
}

}  // namespace
}  // namespace loopcurb::telemetry
