#include <gtest/gtest.h>

#include "trace_environment.hpp"

namespace loopcurb::telemetry {
namespace {

TEST(TraceSettings, DisablesTracingUnlessHttpExportIsConfigured) {
  EXPECT_FALSE(make_settings({}).destination);
  EXPECT_TRUE(make_settings_with_endpoint({}).destination);
  EXPECT_FALSE(make_settings_with_endpoint({{"OTEL_SDK_DISABLED", "TRUE"}}).destination);
  EXPECT_FALSE(make_settings_with_endpoint({{"OTEL_TRACES_EXPORTER", "none"}}).destination);
  EXPECT_FALSE(make_settings_with_endpoint({{"OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"}}).destination);
}

TEST(TraceSettings, ReadsStandardVariables) {
  const TraceSettings settings = make_settings({{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.test/base/"},
                                                {"OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YQ==, a = b,bad"},
                                                {"OTEL_RESOURCE_ATTRIBUTES", "service.name=x,zone=eu%2C1"},
                                                {"OTEL_SERVICE_NAME", "gateway"}});
  EXPECT_EQ(settings.destination.value().url, "http://collector.test/base/v1/traces");
  EXPECT_EQ(settings.destination.value().headers.get_lines(),
            "Content-Type: application/json\r\nAuthorization: Basic YQ==\r\na: b\r\n");
  EXPECT_EQ(settings.resource.at("service.name"), "gateway");
  EXPECT_EQ(settings.resource.at("zone"), "eu,1");
  EXPECT_EQ(
      make_settings_with_endpoint({{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://b.test/t"}}).destination.value().url,
      "http://b.test/t");
}

}  // namespace
}  // namespace loopcurb::telemetry
