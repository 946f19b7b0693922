#pragma once

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace loopcurb::telemetry {

using prometheus::MetricType;

/// Amounts are stored as integers, so that sums are exact, and are divided by `scale` on export.
struct MetricDefinition {
  std::string_view name;
  MetricType type;
  std::string_view help;
  std::int64_t scale = 1;
  std::span<const std::int64_t> buckets{};
};

/// The origin of a label's value, from most to least trusted.
enum class LabelSource : std::uint8_t { config, price_table, caller };

struct Label {
  std::string_view name;
  std::string_view value;
  LabelSource source = LabelSource::config;
};

using Labels = std::initializer_list<Label>;

/// One label set of a metric. Callers must serialize writes; a scrape may read concurrently.
class Series {
 public:
  explicit Series(std::span<const std::int64_t> buckets);

  void add(std::int64_t amount = 1) { increase(sum_, amount); }
  void observe(std::int64_t amount);

 private:
  friend class Family;

  static void increase(std::atomic<std::int64_t>& value, std::int64_t amount) {
    std::int64_t sum = 0;
    if (!__builtin_add_overflow(value.load(std::memory_order_relaxed), amount, &sum)) {
      value.store(sum, std::memory_order_relaxed);
    }
  }

  std::atomic<std::int64_t> sum_{0};
  std::span<const std::int64_t> buckets_;
  std::vector<std::atomic<std::int64_t>> bucket_counts_;  // one per bucket, plus one for +Inf
  std::uint32_t scraper_mask_ = 0;                        // a bit for each scraper that has received it
};

/// Identifies the scraper of one scrape.
struct ScrapeContext {
  std::uint32_t scraper_bit = 0;  // its bit in `Series::scraper_mask_`
  bool zero_new_series = false;   // report series that it has not yet received as zero
};

/// A metric with a bounded number of label sets. Callers must serialize calls of `get_series`, and separately calls of
/// `collect`.
class Family {
 public:
  static constexpr std::size_t kMaxCallerSeries = 500;
  static constexpr std::size_t kMaxSeries = 50'000;

  explicit Family(const MetricDefinition& definition) : definition_(definition) {}

  /// The result lives as long as the family. Beyond a cardinality cap, values from less trusted sources become `other`.
  Series& get_series(Labels labels = {});

  /// Returns the current values, and marks every series as received by the scraper of `context`.
  prometheus::MetricFamily collect(ScrapeContext context);

 private:
  using Entry = std::pair<const std::string, Series>;

  bool has_capacity(LabelSource source) const;
  prometheus::ClientMetric::Histogram read_histogram(const Series& series, bool report_zero) const;

  MetricDefinition definition_;
  std::unordered_map<std::string, Series> series_by_key_;  // a key is NAME NUL VALUE NUL for each label
  std::string key_buffer_;
  std::size_t caller_series_count_ = 0;
  std::mutex order_mutex_;
  std::vector<Entry*> ordered_entries_;
};

/// One scraper's view of one family. Families are collected one at a time, since prometheus-cpp's samples take several
/// times the memory of their text.
class FamilyCollector final : public prometheus::Collectable {
 public:
  FamilyCollector(Family& family, ScrapeContext context) : family_(family), context_(context) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  Family& family_;
  ScrapeContext context_;
};

/// Returns a family with no samples.
prometheus::MetricFamily make_metric_family(const MetricDefinition& definition);

/// Returns a sample of a counter or gauge whose `amount` is stored outside a `Family`.
prometheus::ClientMetric make_sample(const MetricDefinition& definition, Labels labels, std::int64_t amount);

}  // namespace loopcurb::telemetry
