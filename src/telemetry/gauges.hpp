#pragma once

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <vector>

#include "loopcurb/telemetry/telemetry.hpp"

namespace loopcurb::telemetry {

/// The metrics that are read at scrape time: `gauges`, which must outlive the collector, and those of the process.
class GaugeCollector final : public prometheus::Collectable {
 public:
  GaugeCollector(const GaugeValues& gauges, bool last_reload_succeeded)
      : gauges_(gauges), last_reload_succeeded_(last_reload_succeeded) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  const GaugeValues& gauges_;
  bool last_reload_succeeded_;
};

}  // namespace loopcurb::telemetry
