// Replays recorded provider exchanges and agent traffic, which are not part of the repository.
#include <fmt/format.h>

#include <map>
#include <set>

#include "loopcurb/app/config_file.hpp"
#include "loopcurb/policy/admission.hpp"
#include "loopcurb/store/memory_store.hpp"
#include "loopcurb/wire/request.hpp"
#include "loopcurb/wire/response_processor.hpp"
#include "proxy_fixture.hpp"

namespace loopcurb {
namespace {

std::string get_text(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

bool has_flag(const Json& exchange, std::string_view flag) {
  return std::ranges::find(exchange["flags"], Json(flag)) != exchange["flags"].end();
}

wire::Endpoint classify_endpoint(const Json& exchange) {
  const std::string target = exchange["path"];
  const std::size_t query = std::min(target.find('?'), target.size());
  return wire::classify_endpoint(get_text(exchange["method"]), target.substr(0, query), target.substr(query));
}

/// Loads the exchanges in `file`, except those of unmetered endpoints and metered ones without a request body.
std::vector<Json> load_recordings(const std::string& file) {
  std::vector<Json> exchanges = read_json_lines(get_shared_directory() / "recordings" / (file + ".jsonl"));
  std::erase_if(exchanges, [](const Json& exchange) {
    const wire::Endpoint::Kind kind = classify_endpoint(exchange).kind;
    return kind == wire::Endpoint::Kind::unmetered ||
           (kind == wire::Endpoint::Kind::metered && get_text(exchange["request_body"]).empty());
  });
  return exchanges;
}

Headers make_headers(const Json& fields) {
  Headers headers;
  for (const auto& [name, value] : fields.items()) {
    // Recorded rate limit headers would only delay the replay.
    if (!name.contains("ratelimit") && !name.starts_with("retry-after")) headers.add(name, get_text(value));
  }
  return headers;
}

void expect_recorded_charge(const Json& exchange, const CallRecord& call) {
  const Json& expected = exchange["expect"];
  if (expected.is_null()) {
    EXPECT_TRUE(call.estimated || call.cost == 0);
    return;
  }
  EXPECT_FALSE(call.estimated);
  const bool has_image_tokens = get_text(exchange["response_body"]).contains("image_generation_call");
  if (!has_image_tokens) {
    EXPECT_EQ(call.usage.input, expected["input_tokens"]);
    EXPECT_EQ(call.usage.output, expected["output_tokens"]);
  }
  EXPECT_EQ(call.usage.cache_read, expected["cache_read_tokens"]);
  EXPECT_EQ(call.usage.cache_write, expected["cache_write_tokens"]);
  Json tools = Json::array();
  for (const ToolAudit& tool : call.tool_calls) tools.push_back(tool.tool);
  EXPECT_EQ(tools, expected["tool_calls"]);

  if (expected["usd"].is_null() || exchange["provider"] == "openrouter") return;
  const double list_price = expected["usd"];
  if (has_flag(exchange, "hosted-tool-fees-not-in-usd")) {
    EXPECT_GE(to_usd(call.cost), list_price * 0.995);
  } else if (has_flag(exchange, "non-standard-tier-priced-as-standard")) {
    EXPECT_NEAR(to_usd(call.cost), list_price / 2, list_price * 0.005);
  } else {
    EXPECT_NEAR(to_usd(call.cost), list_price, list_price * 0.005 + 1e-9);
  }
}

class Recordings : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (get_shared_directory().empty()) GTEST_SKIP() << "LOOPCURB_SHARED is not set";
  }
};

TEST_P(Recordings, RelaysUnchangedAndMetersExactly) {
  const std::vector<Json> exchanges = load_recordings(GetParam());
  ASSERT_FALSE(exchanges.empty());
  StubServer server;
  std::set<std::string> providers;
  for (const Json& exchange : exchanges) providers.insert(get_text(exchange["provider"]));
  std::string yaml = "defaults: {cache: off, run: {max_steps: 10000}}\nupstreams:\n";
  for (const std::string& provider : providers) {
    yaml += fmt::format("  to-{}: {{url: '{}', retries: 0{}}}\n", provider, server.get_url(),
                        provider.empty() ? "" : ", provider: " + provider);
  }
  RunningProxy proxy(yaml);
  proxy.clock.set(std::chrono::sys_days(std::chrono::year(2027) / 1 / 2) + std::chrono::hours(12));

  std::set<std::string> fetched;
  for (const Json& exchange : exchanges) {
    SCOPED_TRACE(get_text(exchange["id"]));
    const std::string request = get_text(exchange["request_body"]);
    const std::string response_body = get_text(exchange["response_body"]);
    server.set_response({exchange["status"], make_headers(exchange["response_headers"]), {response_body}});
    const net::Response response = proxy.send(
        exchange["method"], fmt::format("/to-{}{}", get_text(exchange["provider"]), get_text(exchange["path"])),
        make_headers(exchange["request_headers"]), request);
    EXPECT_EQ(response.status, exchange["status"]) << response.body;
    EXPECT_TRUE(response.body == response_body);
    EXPECT_EQ(server.get_last_request().target, get_text(exchange["path"]));

    std::string forwarded = server.get_last_request().body;
    constexpr std::string_view kUsageRequest = R"(,"stream_options":{"include_usage":true})";
    if (const std::size_t position = forwarded.find(kUsageRequest);
        forwarded != request && position != std::string::npos)
      forwarded.erase(position, kUsageRequest.size());
    EXPECT_TRUE(forwarded == request);

    if (!has_flag(exchange, "usage-on-GET")) {
      expect_recorded_charge(exchange, proxy.get_last_call());
    } else if (!fetched.insert(get_text(exchange["conversation"])).second) {
      EXPECT_EQ(proxy.get_calls().back().cost, 0) << "only the first retrieval is charged";
    } else {
      const std::vector<CallRecord> calls = proxy.get_calls();
      const auto charged =
          std::ranges::find_if(calls.rbegin(), calls.rend(), [](const CallRecord& call) { return call.cost > 0; });
      ASSERT_TRUE(charged != calls.rend());
      expect_recorded_charge(exchange, *charged);
    }
  }
}

TEST_P(Recordings, ParsesStreamsIdenticallyAtAnyChunkSize) {
  int stream_count = 0;
  for (const Json& exchange : load_recordings(GetParam())) {
    if (exchange["stream"] != true || exchange["status"] != 200) continue;
    SCOPED_TRACE(get_text(exchange["id"]));
    ++stream_count;
    const std::string stream = get_text(exchange["response_body"]);
    const auto read_in_chunks = [&](std::size_t chunk_bytes) {
      wire::ResponseProcessor processor({classify_endpoint(exchange).api, wire::Framing::sse});
      std::string out;
      for (std::size_t position = 0; position < stream.size(); position += chunk_bytes)
        processor.process_chunk(std::string(stream, position, chunk_bytes), out);
      processor.end_stream(out);
      EXPECT_TRUE(out == stream);
      return std::pair(processor.get_response_info().usage,
                       std::string(encode(processor.get_response_info().tool_calls)));
    };
    const auto unsplit = read_in_chunks(stream.size());
    for (const std::size_t chunk_bytes : {stream.size() < 4000 ? 1U : 61U, 509U})
      EXPECT_TRUE(read_in_chunks(chunk_bytes) == unsplit);
  }
  EXPECT_EQ(stream_count > 0, GetParam() != "embeddings");
}

INSTANTIATE_TEST_SUITE_P(, Recordings,
                         ::testing::Values("openai-chat", "openai-responses", "anthropic-messages", "gemini",
                                           "embeddings", "other"));

class RecordedRequests : public Recordings {};

TEST_F(RecordedRequests, InputEstimateIsTightUpperBound) {
  const policy::Config config = app::parse_config("").value();
  int text_only_count = 0;
  int covered_count = 0;
  std::vector<double> ratios;
  for (const char* file : {"openai-chat", "openai-responses", "anthropic-messages", "gemini"}) {
    for (const Json& exchange : load_recordings(file)) {
      policy::AdmissionRequest admission{.config = &config,
                                         .upstream = &config.upstreams.begin()->second,
                                         .caller = policy::identify_caller(config, {}).value()};
      const std::string body = get_text(exchange["request_body"]);
      wire::Request request;
      const auto find_capabilities = [&](std::string_view model) {
        return config.prices->find_model("", model)->get_capabilities();
      };
      if (exchange["expect"].is_null() ||
          !request.parse(classify_endpoint(exchange), body, admission.info, find_capabilities))
        continue;
      const RequestInfo& call = admission.info;
      if (call.media_tokens > 0 || !call.hosted_tools.empty() || !call.history_id.empty() || call.may_have_stored_tools)
        continue;
      admission.model = config.prices->find_model("", call.model);
      std::int64_t estimate = 0;
      store::transact_blocking(*store::make_memory_store(get_system_time), [&](Transaction& tx) {
        estimate = policy::admit_call(tx, admission, {}, get_system_time()).hold.usage.input;
      });
      const std::int64_t reported = exchange["expect"]["input_tokens"];
      ++text_only_count;
      covered_count += estimate >= reported ? 1 : 0;
      if (reported > 2000) ratios.push_back(static_cast<double>(estimate) / static_cast<double>(reported));
    }
  }
  std::ranges::sort(ratios);
  std::cout << covered_count << " of " << text_only_count << " covered; median ratio " << ratios.at(ratios.size() / 2)
            << '\n';
  EXPECT_GE(covered_count * 100, text_only_count * 99);
  EXPECT_LE(ratios.at(ratios.size() / 2), 2);
}

/// Removes cache markers, counting them in `marker_count`, and normalises a single text block to a string.
Json strip_cache_markers(Json value, int& marker_count) {
  if (value.is_object() && value.contains("cache_control")) {
    ++marker_count;
    EXPECT_FALSE(get_text(value["type"]).ends_with("thinking"));
    EXPECT_FALSE(value["type"] == "text" && get_text(value["text"]).empty());
    if (value["type"].is_null()) value.erase("type");
    value.erase("cache_control");
  }
  if (!value.is_structured()) return value;
  for (Json& child : value) child = strip_cache_markers(child, marker_count);
  const bool is_single_text = value.is_array() && value.size() == 1 && value[0].size() == 2 &&
                              value[0].contains("type") && value[0]["type"] == "text";
  return is_single_text ? value[0]["text"] : value;
}

TEST_F(RecordedRequests, AnthropicCacheHintsAreValidAndChangeNothingElse) {
  int hinted_count = 0;
  for (const Json& exchange : load_recordings("anthropic-messages")) {
    SCOPED_TRACE(get_text(exchange["id"]));
    const std::string body = get_text(exchange["request_body"]);
    wire::Request request;
    RequestInfo call;
    ASSERT_TRUE(request.parse(classify_endpoint(exchange), body, call));
    EXPECT_EQ(call.manages_cache, body.contains("\"cache_control\""));
    if (call.manages_cache) continue;
    std::string edited;
    for (const std::string_view chunk :
         request.apply_edits(call, {.hints = {true, true}}, make_built_in_profile("anthropic")))
      edited += chunk;

    int marker_count = 0;
    const Json original = strip_cache_markers(Json::parse(body), marker_count);
    EXPECT_EQ(strip_cache_markers(Json::parse(edited), marker_count), original);
    EXPECT_THAT(marker_count, ::testing::AllOf(::testing::Ge(1), ::testing::Le(4)));
    // The original body must be a subsequence of the edited body.
    std::size_t matched_count = 0;
    for (const char c : edited) matched_count += matched_count < body.size() && c == body[matched_count] ? 1 : 0;
    EXPECT_EQ(matched_count, body.size());
    ++hinted_count;
  }
  EXPECT_GT(hinted_count, 100);
}

std::string make_captured_response(const Json& call) {
  const std::string path = call["path"];
  const Json& ids = call["reply"]["ids"];
  const std::string id = ids.empty() ? "" : get_text(ids[0]);
  const std::string call_id = ids.size() > 1 ? get_text(ids[1]) : "";
  const std::string tool = get_text(call["reply"]["tool"]);
  const auto keep_if_tool_called = [&tool](const std::string& json) { return tool.empty() ? "" : json; };
  if (path.contains("/messages")) {
    return fmt::format(
        R"({{"id":"{}","content":[{}]}})", id,
        keep_if_tool_called(fmt::format(R"({{"type":"tool_use","id":"{}","name":"{}","input":{{}}}})", call_id, tool)));
  }
  if (path.contains("/responses")) {
    return fmt::format(
        R"({{"id":"{}","output":[{}]}})", id,
        keep_if_tool_called(fmt::format(R"({{"type":"function_call","call_id":"{}","name":"{}"}})", call_id, tool)));
  }
  if (path.contains("/chat/")) {
    return fmt::format(R"({{"id":"{}","choices":[{{"message":{{"tool_calls":[{}]}}}}]}})", id,
                       keep_if_tool_called(fmt::format(R"({{"id":"{}","function":{{"name":"{}"}}}})", call_id, tool)));
  }
  return fmt::format(R"({{"candidates":[{{"content":{{"parts":[{}]}}}}]}})",
                     keep_if_tool_called(fmt::format(R"({{"functionCall":{{"name":"{}"}}}})", tool)));
}

TEST_F(RecordedRequests, GroupsRecordedAgentCallsIntoRuns) {
  StubServer server;
  RunningProxy proxy(
      fmt::format("upstreams: {{mock: {{url: '{}'}}}}\ndefaults: {{run: {{at_limit: error}}}}", server.get_url()));
  int scenario_count = 0;
  int multi_turn_count = 0;
  for (const auto& file : std::filesystem::directory_iterator(get_shared_directory() / "agent-traffic")) {
    const std::string scenario = file.path().stem();
    SCOPED_TRACE(scenario);
    const bool undeclared_subagents = scenario == "agents.sub-agent" || scenario == "gemini-cli.sub-agent";
    std::map<int, std::string> run_by_turn;
    std::map<int, int> steps_by_turn;
    for (const Json& call : read_json_lines(file.path())) {
      Headers headers = make_headers(call["headers"]);
      if (call["kind"] == "refused") headers.add("X-Loopcurb-Max-Steps", "1");
      server.set_json_response(make_captured_response(call));
      const net::Response response = proxy.post(fmt::format("/t/team{}/mock{}", scenario_count, get_text(call["path"])),
                                                call["body"].dump(), headers);
      const CallRecord record = proxy.get_last_call();
      EXPECT_EQ(response.status == 200, call["kind"] != "refused") << response.body;
      EXPECT_EQ(record.kind == CallKind::side, call["kind"] == "side");
      if (call["kind"] == "side" || (call["kind"] == "sub-agent" && undeclared_subagents)) continue;
      EXPECT_EQ(record.run, run_by_turn.try_emplace(call["turn"], record.run).first->second);
      // The capture labels the calls of Codex's sub-agent as steps, although their header names a parent thread.
      const bool is_subagent =
          call["kind"] == "sub-agent" || headers.get("x-codex-turn-metadata").contains("parent_thread_id");
      EXPECT_EQ(!record.subagent.empty(), is_subagent);
      if (call["kind"] == "step" && !is_subagent) {
        EXPECT_EQ(record.step, ++steps_by_turn[call["turn"]]);
      }
    }
    std::set<std::string> runs;
    for (const auto& [turn, run] : run_by_turn) {
      EXPECT_NE(run, "") << "turn " << turn;
      EXPECT_TRUE(runs.insert(run).second) << "turn " << turn << " continues the run of an earlier turn";
    }
    if (runs.size() > 1) ++multi_turn_count;
    ++scenario_count;
  }
  EXPECT_GT(scenario_count, 30);
  EXPECT_GT(multi_turn_count, 0);
}

}  // namespace
}  // namespace loopcurb
