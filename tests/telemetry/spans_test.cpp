#include "spans.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "records.hpp"
#include "trace_environment.hpp"

namespace loopcurb::telemetry {
namespace {

using nlohmann::json;

constexpr std::string_view kCallerTraceId = "4bf92f3577b34da6a3ce929d0e0e4736";
constexpr std::string_view kTraceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

Tracer make_tracer(Variables variables = {}) { return Tracer(make_settings_with_endpoint(std::move(variables))); }

json take_spans(Tracer& tracer) {
  const std::optional<SpanBatch> batch = tracer.take_batch();
  return batch ? json::parse(batch->body).at("resourceSpans").at(0).at("scopeSpans").at(0).at("spans") : json::array();
}

CallRecord make_traced_call(std::string_view traceparent) {
  CallRecord call = make_sample_call();
  call.traceparent = traceparent;
  return call;
}

TEST(Spans, AssignsSameRunSpanIdOnEveryReplica) {
  Tracer first = make_tracer();
  Tracer second = make_tracer();
  first.add_call(make_sample_call());
  second.add_run(make_sample_run());
  const json step = take_spans(first).at(0);
  const json run = take_spans(second).at(0);
  EXPECT_EQ(step.at("traceId"), run.at("traceId"));
  EXPECT_EQ(step.at("parentSpanId"), run.at("spanId"));
  EXPECT_FALSE(run.contains("parentSpanId"));
  EXPECT_EQ(run.at("name"), "invoke_agent triage");
  EXPECT_EQ(run.at("status").at("message"), "max_steps");
}

TEST(Spans, KeepsRunInTraceOfFirstCall) {
  Tracer tracer = make_tracer();
  tracer.add_call(make_traced_call(kTraceparent));
  tracer.add_call(make_sample_call());
  tracer.add_run(make_sample_run());
  const json spans = take_spans(tracer);
  for (const json& span : spans) EXPECT_EQ(span.at("traceId"), kCallerTraceId);
  EXPECT_EQ(spans.at(2).at("parentSpanId"), "00f067aa0ba902b7");
}

TEST(Spans, LinksStepFromOtherTraceToItsRun) {
  Tracer tracer = make_tracer();
  tracer.add_call(make_sample_call());
  tracer.add_call(make_traced_call(kTraceparent));
  const json spans = take_spans(tracer);
  EXPECT_EQ(spans.at(1).at("traceId"), kCallerTraceId);
  EXPECT_EQ(spans.at(1).at("links").at(0).at("spanId"), spans.at(0).at("parentSpanId"));
}

TEST(Spans, IgnoresInvalidTraceparent) {
  for (const char* text : {"00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01", "00-4bf92f",
                           "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902bx-01",
                           "ff-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"}) {
    Tracer tracer = make_tracer();
    tracer.add_call(make_traced_call(text));
    EXPECT_NE(take_spans(tracer).at(0).at("traceId"), kCallerTraceId) << text;
  }
}

TEST(Spans, IncludesUsageButNoContent) {
  CallRecord call = make_sample_call();
  call.tool_calls = {{.tool = "refund", .arguments = "private"}};
  Tracer tracer = make_tracer();
  tracer.add_call(call);
  const json span = take_spans(tracer).at(0);
  EXPECT_EQ(span.at("name"), "chat gpt");
  EXPECT_EQ(span.at("endTimeUnixNano"), "1800000002000000000");
  EXPECT_THAT(span.dump(), ::testing::HasSubstr(R"({"key":"gen_ai.usage.input_tokens","value":{"intValue":"1000"}})"));
  EXPECT_FALSE(span.dump().contains("private"));
}

TEST(Spans, FollowsParentSampledFlagByDefault) {
  const CallRecord unsampled = make_traced_call("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00");
  Tracer parent_based = make_tracer();
  Tracer always_on = make_tracer({{"OTEL_TRACES_SAMPLER", "always_on"}});
  parent_based.add_call(unsampled);
  always_on.add_call(unsampled);
  EXPECT_EQ(take_spans(parent_based).size(), 0);
  EXPECT_EQ(take_spans(always_on).size(), 1);
  CallRecord sampled = make_traced_call(kTraceparent);
  sampled.run = "run-2";
  parent_based.add_call(sampled);
  EXPECT_EQ(take_spans(parent_based).size(), 1);
}

TEST(Spans, SamplesConfiguredRatioOfRuns) {
  Tracer tracer = make_tracer({{"OTEL_TRACES_SAMPLER", "traceidratio"}, {"OTEL_TRACES_SAMPLER_ARG", "0.1"}});
  RunSummary run = make_sample_run();
  for (int i = 0; i < 2000; ++i) {
    run.id = std::to_string(i);
    tracer.add_run(run);
  }
  EXPECT_NEAR(static_cast<double>(tracer.take_batch().value().span_count), 200, 50);
}

TEST(Spans, DropsSpansWhenQueueIsFull) {
  Tracer tracer = make_tracer();
  for (std::size_t i = 0; i < Tracer::kMaxQueuedSpans; ++i) ASSERT_TRUE(tracer.add_run(make_sample_run()));
  EXPECT_FALSE(tracer.add_run(make_sample_run()));
  EXPECT_EQ(tracer.take_batch().value().span_count, SpanBatch::kMaxSpans);
  EXPECT_TRUE(tracer.add_run(make_sample_run()));
}

}  // namespace
}  // namespace loopcurb::telemetry
