#include "loopcurb/wire/endpoint.hpp"

#include <algorithm>
#include <array>

namespace loopcurb::wire {
namespace {

using Kind = Endpoint::Kind;

struct PathRule {
  std::string_view suffix;
  Kind kind;
  Api api;
};

/// Rules for POST requests; the first matching suffix applies.
constexpr std::array kPathRules = std::to_array<PathRule>({
    {"/chat/completions", Kind::metered, Api::chat},
    {"/responses", Kind::metered, Api::responses},
    {"/responses/compact", Kind::metered, Api::responses},
    {"/responses/input_tokens", Kind::free, Api::responses},
    {"/messages", Kind::metered, Api::messages},
    {"/messages/count_tokens", Kind::free, Api::messages},
    {"/count-tokens:rawPredict", Kind::free, Api::messages},
    {":rawPredict", Kind::metered, Api::messages},
    {":streamRawPredict", Kind::metered, Api::messages},
    {":generateContent", Kind::metered, Api::gemini},
    {":streamGenerateContent", Kind::metered, Api::gemini},
    {":countTokens", Kind::free, Api::gemini},
    {":computeTokens", Kind::free, Api::gemini},
    {":embedContent", Kind::metered, Api::embeddings},
    {":batchEmbedContents", Kind::metered, Api::embeddings},
    {"/embeddings", Kind::metered, Api::embeddings},
    {"/embed", Kind::metered, Api::embeddings},
    {"/completions", Kind::metered, Api::completions},
    {"/moderations", Kind::free, Api::other},
    {"/conversations", Kind::free, Api::other},
    {"/cancel", Kind::free, Api::other},
    {":cancel", Kind::free, Api::other},
    {"/files", Kind::free, Api::other},
    {"/tokenize", Kind::free, Api::other},
});

std::string_view get_suffix_after(std::string_view path, std::string_view marker) {
  const std::size_t offset = path.rfind(marker);
  return offset == std::string_view::npos ? "" : path.substr(offset + marker.size());
}

std::string extract_model(std::string_view path) {
  if (const std::size_t colon = path.rfind(':'); colon != std::string_view::npos && path.contains("/models/")) {
    return std::string(get_suffix_after(path.substr(0, colon), "/models/"));
  }
  const std::string_view deployment = get_suffix_after(path, "/deployments/");
  return std::string(deployment.substr(0, deployment.find('/')));
}

/// Returns the API whose stored responses or items `path` retrieves, or `Api::other`.
Api find_retrieval_api(std::string_view method, std::string_view path) {
  const std::string_view response_path = get_suffix_after(path, "/responses/");
  if (method == "POST") return response_path.ends_with("/cancel") ? Api::responses : Api::other;
  if (method != "GET") return Api::other;
  if (!response_path.empty() || get_suffix_after(path, "/conversations/").contains("/items")) return Api::responses;
  return path.contains("/chat/completions") ? Api::chat : Api::other;
}

Endpoint classify_post_path(std::string_view path) {
  const auto* const rule =
      std::ranges::find_if(kPathRules, [path](const PathRule& candidate) { return path.ends_with(candidate.suffix); });
  if (rule == kPathRules.end()) {
    if (path.ends_with(":predict") && path.contains("embedding")) return {Kind::metered, Api::embeddings};
    return {path.contains("/conversations/") && path.ends_with("/items") ? Kind::free : Kind::unmetered};
  }
  if (rule->suffix == "/messages" && path.contains("/threads/")) return {Kind::free};
  if (rule->suffix == "/files" && path.contains("/vector_stores/")) return {};
  // Vertex serves each publisher's native format under the same `rawPredict` method.
  if (rule->suffix.ends_with("awPredict") && path.contains("/publishers/mistralai/")) return {Kind::metered, Api::chat};
  return {rule->kind, rule->api};
}

}  // namespace

Endpoint classify_endpoint(std::string_view method, std::string_view path, std::string_view query) {
  while (path.ends_with('/')) path.remove_suffix(1);
  if (const Api api = find_retrieval_api(method, path); api != Api::other) {
    const std::string_view stored_path =
        get_suffix_after(path, path.contains("/conversations/") ? "/conversations/" : "/responses/");
    return {.kind = Kind::retrieval,
            .api = api,
            .stream = query.contains("stream=true"),
            .stored_id = std::string(stored_path.substr(0, stored_path.find('/')))};
  }
  if (method == "GET" || method == "HEAD" || method == "DELETE" || method == "OPTIONS") return {Kind::free};
  if (method != "POST") return {};

  Endpoint endpoint = classify_post_path(path);
  endpoint.model = extract_model(path);
  endpoint.is_deployment = path.contains("/deployments/");
  endpoint.stream = path.ends_with(":streamGenerateContent");
  if (endpoint.stream && !query.contains("alt=sse")) endpoint.stream_framing = Framing::json_array;
  endpoint.compaction = path.ends_with("/responses/compact");
  return endpoint;
}

Api get_error_format(const Endpoint& endpoint, ErrorFormat provider_format, std::string_view path) {
  if (endpoint.api != Api::other && endpoint.api != Api::embeddings) return endpoint.api;
  if (provider_format == ErrorFormat::anthropic) return Api::messages;
  const bool google = provider_format == ErrorFormat::google || (path.contains("/models/") && path.contains(':'));
  return google && !path.contains("/openai/") ? Api::gemini : Api::chat;
}

std::string_view get_operation_name(Api api) {
  switch (api) {
    case Api::gemini: return "generate_content";
    case Api::completions: return "text_completion";
    case Api::embeddings: return "embeddings";
    default: return "chat";
  }
}

}  // namespace loopcurb::wire
