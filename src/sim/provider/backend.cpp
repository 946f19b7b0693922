#include "provider/backend.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "provider/provider_format.hpp"

namespace loopcurb::sim {
namespace {

Format detect_format(std::string_view path) {
  if (path.contains("/models/") && path.contains(':')) return Format::gemini;
  if (path.contains("/messages")) return Format::anthropic;
  return path.contains("/responses") || path.contains("/conversations") ? Format::responses : Format::chat;
}

bool is_generation(std::string_view path) {
  return path.ends_with("/chat/completions") || path.ends_with("/responses") || path.ends_with("/messages") ||
         path.ends_with(":generateContent") || path.ends_with(":streamGenerateContent");
}

bool has_api_key(const Call& call, const std::string& key) {
  const Headers& headers = call.headers;
  return headers.get("authorization") == "Bearer " + key || headers.get("x-api-key") == key ||
         headers.get("x-goog-api-key") == key || headers.get("api-key") == key || call.target.ends_with("key=" + key);
}

/// Returns the text after the first occurrence of `key` in `body`, without parsing JSON.
std::string_view scan_value(std::string_view body, std::string_view key) {
  const void* found = memmem(body.data(), body.size(), key.data(), key.size());
  if (found == nullptr) return {};
  body.remove_prefix(static_cast<std::size_t>(static_cast<const char*>(found) - body.data()) + key.size());
  return body.substr(std::min(body.find_first_not_of(": \""), body.size()));
}

void scan_request(Call& call) {
  const std::string_view body = call.body;
  const auto copy_until_quote = [](std::string_view text) { return std::string(text.substr(0, text.find('"'))); };
  if (call.format != Format::gemini) {
    call.model = copy_until_quote(scan_value(body, R"("model")"));
    call.stream = scan_value(body, R"("stream")").starts_with("true");
    call.include_usage = call.stream && scan_value(body, R"("include_usage")").starts_with("true");
  }
  if (!call.headers.get("x-sim").empty()) return;
  const std::string_view message = body.substr(std::min(body.rfind(R"("user")"), body.size()), 256);
  const std::string_view text = scan_value(message, R"("text":)");
  call.prompt.push_back({Kind::user, copy_until_quote(text.empty() ? scan_value(message, R"("content")") : text)});
}

PreparedResponse make_json_response(const Json& body) {
  return {.plan = {.headers = {{"Content-Type", "application/json"}}}, .events = {dump_json(body)}};
}

}  // namespace

Backend::Backend(const ProviderOptions& options)
    : options_(options),
      formats_{make_chat_format(), make_responses_format(), make_anthropic_format(), make_gemini_format()},
      rate_limiter_(options.rate_limit) {}

Backend::~Backend() = default;

ProviderFormat& Backend::get_format(const Call& call) const { return *formats_.at(std::to_underlying(call.format)); }

PreparedResponse Backend::handle_request(std::string_view method, Call& call, const Script& script) {
  const std::string_view path = std::string_view(call.target).substr(0, call.target.find('?'));
  call.format = detect_format(path);
  if (call.format == Format::gemini) {
    const std::string_view last_segment = path.substr(path.rfind('/') + 1);
    call.model = last_segment.substr(0, last_segment.find(':'));
    call.stream = path.ends_with(":streamGenerateContent");
  }
  if (!options_.api_key.empty() && !has_api_key(call, options_.api_key)) call.reject({"Invalid API key.", 401});

  PreparedResponse response;
  try {
    if (!call.error) response = route_request(method, path, call, script);
  } catch (const Json::exception& error) {
    call.reject({fmt::format("Invalid request body: {}", error.what())});
  }
  if (call.error) {
    response = make_error_response(call, *call.error);
    response.validation_error = call.error->message;
  }
  return response;
}

PreparedResponse Backend::route_request(std::string_view method, std::string_view path, Call& call,
                                        const Script& script) {
  if (method == "POST" && is_generation(path)) return generate_completion(call, script);
  if (path.ends_with("/embeddings") || path.ends_with(":embedContent")) return generate_embeddings(call);
  if (path.ends_with("/count_tokens") || path.ends_with("/input_tokens") || path.ends_with(":countTokens")) {
    parse_request(call);
    return make_json_response(
        {{call.format == Format::gemini ? "totalTokens" : "input_tokens", count_tokens(call.prompt)}});
  }
  if (path.ends_with("/models")) return make_json_response({{"object", "list"}, {"data", Json::array()}});

  const bool stream = call.target.contains("stream=true");
  if (auto events = get_format(call).handle_storage_request(method, path, stream, options_.clock())) {
    return {.plan = {.headers = {{"Content-Type", stream ? "text/event-stream" : "application/json"}}},
            .events = std::move(*events),
            .stream = stream};
  }
  call.reject({fmt::format("Unknown endpoint: {} {}.", method, path), 404});
  return {};
}

void Backend::parse_request(Call& call) const {
  const Json body = Json::parse(call.body);
  if (call.format != Format::gemini) {
    call.model = body.at("model");
    call.stream = is_true(get_field(body, "stream"));
  }
  get_format(call).parse_request(body, call);
  const std::int64_t cap = call.max_output_tokens.value_or(1);
  call.require(cap >= 1 && cap <= options_.prices.max_output_tokens,
               fmt::format("The maximum output token count must be from 1 to {}.", options_.prices.max_output_tokens));
}

PreparedResponse Backend::generate_completion(Call& call, const Script& script) {
  options_.lenient ? scan_request(call) : parse_request(call);
  if (call.error) return {};
  if (const Duration retry_after = rate_limiter_.get_delay(); retry_after > Duration::zero()) {
    ResponsePlan plan{
        .headers = {{"Retry-After", std::to_string(std::chrono::ceil<std::chrono::seconds>(retry_after).count())}}};
    rate_limiter_.add_headers(call.format, plan.headers);
    PreparedResponse response = make_error_response(call, {"The rate limit was reached.", 429}, std::move(plan));
    response.rate_limited = true;
    return response;
  }

  const ResponsePlan plan = script(call);
  if (plan.status != 200)
    return make_error_response(call, {"The provider failed, as scripted.", plan.status, plan.error_code}, plan);
  Completion completion = make_completion(plan, call);
  rate_limiter_.record_call(completion.usage.get_total_tokens() -
                            (call.format == Format::anthropic ? completion.usage.cache_read : 0));
  rate_limiter_.add_headers(call.format, completion.headers);
  if (call.store) get_format(call).store_completion(call, completion);

  const bool is_sse = call.stream && (call.format != Format::gemini || call.target.contains("alt=sse"));
  completion.headers.add("Content-Type", is_sse ? "text/event-stream" : "application/json");
  completion.headers.add(call.format == Format::anthropic ? "request-id" : "x-request-id", "req_" + completion.id);
  if (call.background && !call.stream) completion.delay = {};
  return {.plan = static_cast<const ResponsePlan&>(completion),
          .events = call.stream ? get_format(call).make_events(call, completion)
                                : Events{dump_json(get_format(call).make_response_body(call, completion))},
          .stream = call.stream,
          .usage = completion.usage};
}

Completion Backend::make_completion(ResponsePlan plan, const Call& call) {
  Completion completion{std::move(plan)};
  last_id_ = combine_fingerprints(last_id_, 1);
  completion.id = fmt::format("{:016x}{:08x}", last_id_, combine_fingerprints(last_id_, 2) >> 32U);
  completion.created = options_.clock();
  completion.usage =
      options_.lenient ? Usage{.input = count_tokens(call.body)} : cache_.compute_usage(call, completion.created);
  completion.usage.input += completion.added_input_tokens;

  const std::int64_t cap = call.max_output_tokens.value_or(options_.prices.max_output_tokens);
  const std::int64_t planned_tokens = completion.output_tokens.value_or(count_tokens(make_blocks(completion)));
  completion.truncated = planned_tokens > cap;
  if (completion.truncated) completion.tool_calls.clear();
  if (completion.truncated && completion.text.empty()) completion.text = "Let me";
  completion.usage.output = std::min(planned_tokens, cap) * call.choice_count;
  completion.usage.reasoning = std::min(count_tokens(completion.thinking), completion.usage.output);
  for (std::size_t i = 0; i < completion.tool_calls.size(); ++i) {
    completion.tool_calls[i].id =
        fmt::format("{}_{}{}", call.format == Format::anthropic ? "toolu" : "call", completion.id, i);
  }
  return completion;
}

PreparedResponse Backend::generate_embeddings(Call& call) {
  const Json body = Json::parse(call.body);
  const Json embedding = {0.25, -0.5, 0.75};
  Usage usage;
  Json response_body;
  if (call.format == Format::gemini) {
    for (const Json& part : body.at("content").at("parts")) usage.input += count_tokens(get_string(part, "text"));
    response_body = {{"embedding", {{"values", embedding}}}, {"usageMetadata", {{"promptTokenCount", usage.input}}}};
  } else {
    call.model = body.at("model");
    Json data = Json::array();
    for (const Json& input : body.at("input")) {
      usage.input += count_tokens(input.get<std::string>());
      data.push_back({{"object", "embedding"}, {"index", data.size()}, {"embedding", embedding}});
    }
    response_body = {{"object", "list"},
                     {"data", data},
                     {"model", call.model},
                     {"usage", {{"prompt_tokens", usage.input}, {"total_tokens", usage.input}}}};
  }
  PreparedResponse response = make_json_response(response_body);
  response.usage = usage;
  return response;
}

PreparedResponse Backend::make_error_response(const Call& call, const ApiError& error, ResponsePlan plan) const {
  plan.status = error.status;
  plan.headers.add("Content-Type", "application/json");
  return {.plan = std::move(plan), .events = {dump_json(get_format(call).make_error_body(error))}};
}

PreparedResponse Backend::make_stats_response(const ProviderStats& stats) {
  return make_json_response({{"requests", stats.request_count},
                             {"billed", stats.billed_count},
                             {"invalid", stats.invalid_count},
                             {"rate_limited", stats.rate_limited_count},
                             {"hung_up", stats.disconnect_count},
                             {"open", stats.open_count},
                             {"most_open", stats.max_open_count},
                             {"input_tokens", stats.usage.input},
                             {"cache_read_tokens", stats.usage.cache_read},
                             {"cache_write_tokens", stats.usage.cache_write},
                             {"output_tokens", stats.usage.output},
                             {"usd", to_usd(stats.billed_cost)},
                             {"last_complaint", stats.last_validation_error}});
}

}  // namespace loopcurb::sim
