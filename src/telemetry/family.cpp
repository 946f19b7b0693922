#include "family.hpp"

#include <algorithm>

#include "loopcurb/core/text.hpp"
#include "quoting.hpp"

namespace loopcurb::telemetry {
namespace {

/// Values whose source is less trusted than `least_trusted` are replaced with `other`. Control characters and invalid
/// UTF-8 are escaped, since Prometheus rejects an entire scrape that contains invalid UTF-8; so no value contains NUL.
void append_series_key(std::string& key, Labels labels, LabelSource least_trusted) {
  for (const Label& label : labels) {
    const std::string_view value = label.source > least_trusted ? "other" : label.value;
    key.append(label.name).push_back('\0');
    if (is_plain_ascii(value)) {
      key += value;
    } else {
      key += escape_control_characters(value);
    }
    key.push_back('\0');
  }
}

std::vector<prometheus::ClientMetric::Label> parse_series_key(std::string_view key) {
  const auto consume_field = [&key] {
    std::string field(key.substr(0, key.find('\0')));
    key.remove_prefix(field.size() + 1);
    return field;
  };
  std::vector<prometheus::ClientMetric::Label> labels;
  labels.reserve(static_cast<std::size_t>(std::ranges::count(key, '\0')) / 2);
  while (!key.empty()) labels.push_back({.name = consume_field(), .value = consume_field()});
  return labels;
}

/// TextSerializer prints 16 significant digits, which is exact for nanodollar totals below a million dollars.
double to_exported_value(const MetricDefinition& definition, std::int64_t amount) {
  return static_cast<double>(amount) / static_cast<double>(definition.scale);
}

/// TextSerializer reads `counter` or `gauge`, depending on the family's type.
prometheus::ClientMetric make_scalar_sample(const MetricDefinition& definition, std::string_view key,
                                            std::int64_t amount) {
  const double value = to_exported_value(definition, amount);
  return {.label = parse_series_key(key), .counter = {value}, .gauge = {value}};
}

}  // namespace

Series::Series(std::span<const std::int64_t> buckets)
    : buckets_(buckets), bucket_counts_(buckets.empty() ? 0 : buckets.size() + 1) {}

void Series::observe(std::int64_t amount) {
  amount = std::max<std::int64_t>(amount, 0);
  increase(bucket_counts_[static_cast<std::size_t>(std::ranges::lower_bound(buckets_, amount) - buckets_.begin())], 1);
  increase(sum_, amount);
}

bool Family::has_capacity(LabelSource source) const {
  if (source == LabelSource::config) return true;
  return series_by_key_.size() < kMaxSeries &&
         (source != LabelSource::caller || caller_series_count_ < kMaxCallerSeries);
}

Series& Family::get_series(Labels labels) {
  LabelSource source = LabelSource::config;
  for (const Label& label : labels) source = std::max(source, label.source);
  for (;; source = source == LabelSource::caller ? LabelSource::price_table : LabelSource::config) {
    key_buffer_.clear();
    append_series_key(key_buffer_, labels, source);
    if (const auto found = series_by_key_.find(key_buffer_); found != series_by_key_.end()) return found->second;
    if (has_capacity(source)) break;
  }
  if (source == LabelSource::caller) ++caller_series_count_;
  Entry& entry = *series_by_key_.try_emplace(key_buffer_, definition_.buckets).first;
  const std::scoped_lock lock(order_mutex_);
  ordered_entries_.push_back(&entry);
  return entry.second;
}

prometheus::MetricFamily Family::collect(ScrapeContext context) {
  std::unique_lock lock(order_mutex_);
  const std::vector<Entry*> entries = ordered_entries_;
  lock.unlock();

  prometheus::MetricFamily result = make_metric_family(definition_);
  result.metric.reserve(entries.size());
  for (Entry* entry : entries) {
    auto& [key, series] = *entry;
    const bool is_new = (series.scraper_mask_ & context.scraper_bit) == 0;
    const bool report_zero = is_new && context.zero_new_series && definition_.type != MetricType::Gauge;
    series.scraper_mask_ |= context.scraper_bit;
    if (definition_.type == MetricType::Histogram) {
      result.metric.push_back({.label = parse_series_key(key), .histogram = read_histogram(series, report_zero)});
    } else {
      result.metric.push_back(make_scalar_sample(definition_, key, report_zero ? 0 : series.sum_.load()));
    }
  }
  return result;
}

// TextSerializer derives the +Inf bucket from `sample_count`.
prometheus::ClientMetric::Histogram Family::read_histogram(const Series& series, bool report_zero) const {
  const auto read_amount = [&](const std::atomic<std::int64_t>& amount) { return report_zero ? 0 : amount.load(); };
  prometheus::ClientMetric::Histogram histogram{.sample_sum = to_exported_value(definition_, read_amount(series.sum_))};
  histogram.bucket.reserve(definition_.buckets.size());
  for (std::size_t i = 0; i < series.bucket_counts_.size(); ++i) {
    histogram.sample_count += static_cast<std::uint64_t>(read_amount(series.bucket_counts_[i]));
    if (i == definition_.buckets.size()) break;
    histogram.bucket.push_back({histogram.sample_count, to_exported_value(definition_, definition_.buckets[i])});
  }
  return histogram;
}

std::vector<prometheus::MetricFamily> FamilyCollector::Collect() const {
  std::vector<prometheus::MetricFamily> families;
  families.push_back(family_.collect(context_));  // an initializer list would copy every sample
  return families;
}

prometheus::MetricFamily make_metric_family(const MetricDefinition& definition) {
  return {.name = std::string(definition.name), .help = std::string(definition.help), .type = definition.type};
}

prometheus::ClientMetric make_sample(const MetricDefinition& definition, Labels labels, std::int64_t amount) {
  std::string key;
  append_series_key(key, labels, LabelSource::caller);
  return make_scalar_sample(definition, key, amount);
}

}  // namespace loopcurb::telemetry
