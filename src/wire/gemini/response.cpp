#include <fmt/format.h>

#include <algorithm>

#include "gemini.hpp"

namespace loopcurb::wire {
namespace {

std::int64_t sum_modality_tokens(json::Value details, std::string_view modality) {
  std::int64_t tokens = 0;
  for (const json::Value entry : details) {
    if (entry["modality"].equals(modality)) tokens += entry["tokenCount"].get_count_or_zero();
  }
  return tokens;
}

/// Each `usage` object is cumulative.
void parse_gemini_usage(json::Value usage, ResponseInfo& response) {
  Usage& totals = response.usage;
  totals.input = usage["promptTokenCount"].get_count_or_zero() + usage["toolUsePromptTokenCount"].get_count_or_zero();
  totals.cache_read = usage["cachedContentTokenCount"].get_count_or_zero();
  totals.reasoning = usage["thoughtsTokenCount"].get_count_or_zero();
  totals.output = usage["candidatesTokenCount"].get_count_or_zero() + totals.reasoning;

  const json::Value prompt = usage["promptTokensDetails"];
  const json::Value tool_prompt = usage["toolUsePromptTokensDetails"];
  totals.input_audio = sum_modality_tokens(prompt, "AUDIO") + sum_modality_tokens(tool_prompt, "AUDIO");
  totals.input_image = sum_modality_tokens(prompt, "IMAGE") + sum_modality_tokens(tool_prompt, "IMAGE");
  totals.input_video = sum_modality_tokens(prompt, "VIDEO") + sum_modality_tokens(tool_prompt, "VIDEO");
  const json::Value cached = usage["cacheTokensDetails"];
  totals.cache_read_audio = sum_modality_tokens(cached, "AUDIO");
  totals.cache_read_image = sum_modality_tokens(cached, "IMAGE");
  const json::Value output = usage["candidatesTokensDetails"];
  totals.output_audio = sum_modality_tokens(output, "AUDIO");
  totals.output_image = sum_modality_tokens(output, "IMAGE");
  update_service_tier(usage["serviceTier"] | usage["trafficType"], response);
}

void parse_gemini_call(ResponsePart part, json::Value call, ResponseParseState& state, ParsedEvent& event) {
  // Vertex can stream arguments as paths and values, in parts without `name`. Such calls are marked `oversized`, so
  // their arguments are not evaluated.
  const bool is_continuation = !call["name"] && !state.response.tool_calls.empty();
  part.kind = ResponsePart::Kind::tool;
  part.call_index = is_continuation ? state.response.tool_calls.size() - 1
                                    : state.add_call({.id = call["id"].get_text(), .name = call["name"].get_text()});
  part.completes_call = !call["willContinue"].is_true();
  part.signature = part.element["thoughtSignature"];
  if (is_continuation || !part.completes_call) state.response.tool_calls[part.call_index].oversized = true;
  state.add_arguments(part.call_index, call["args"] ? call["args"].get_raw() : "{}");
  state.count_output(call);
  if (part.signature && state.response.signature_hash == 0)
    state.response.signature_hash = compute_fingerprint(part.signature.get_raw_string());
  event.parts.push_back(part);
}

void parse_candidate(json::Value candidate, ResponseParseState& state, ParsedEvent& event) {
  ResponseInfo& response = state.response;
  const json::Value parts = candidate["content"]["parts"];
  for (const json::Value part : parts) {
    if (const json::Value call = part["functionCall"] | part["function_call"]) {
      parse_gemini_call({.choice_index = candidate["index"].get_count_or_zero(), .container = parts, .element = part},
                        call, state, event);
    } else if (part["thought"].is_true()) {
      state.count_output(part["text"]);
    } else {
      state.count_text(part["text"]);
    }
  }
  if (const json::Value queries = candidate["groundingMetadata"]["webSearchQueries"]) {
    std::int64_t search_count = 0;
    for (const json::Value query : queries) search_count += query.get_raw_string().empty() ? 0 : 1;
    response.usage.web_searches = std::max(response.usage.web_searches, search_count);
  }
  if (const json::Value reason = candidate["finishReason"]) {
    event.has_stop_reason = response.complete = true;
    response.needs_continuation = reason.equals("CONTINUATION");
  }
}

std::string build_gemini_chunk(std::string_view other_members, std::int64_t choice_index, std::string_view part,
                               std::string_view finish_reason) {
  return fmt::format(R"({{{}"candidates":[{{"content":{{"role":"model","parts":[{}]}},{}"index":{}}}]}})",
                     other_members, part,
                     finish_reason.empty() ? "" : fmt::format(R"("finishReason":{},)", finish_reason), choice_index);
}

std::string_view get_google_status(int status) {
  switch (status) {
    case 401: return "UNAUTHENTICATED";
    case 402: return "FAILED_PRECONDITION";
    case 403: return "PERMISSION_DENIED";
    case 404: return "NOT_FOUND";
    case 429: return "RESOURCE_EXHAUSTED";
    case 504: return "DEADLINE_EXCEEDED";
    default: return status < 500 ? "INVALID_ARGUMENT" : "UNAVAILABLE";
  }
}

}  // namespace

void GeminiFormat::parse_response(json::Value root, bool is_buffered, ResponseParseState& state,
                                  ParsedEvent& event) const {
  ResponseInfo& response = state.response;
  if (root.is_array()) {
    for (const json::Value chunk : root) parse_response(chunk, is_buffered, state, event);
    return;
  }
  if (response.id.empty() || response.model.empty()) state.set_id_and_model(root["responseId"], root["modelVersion"]);
  for (const json::Value candidate : root["candidates"]) parse_candidate(candidate, state, event);
  response.complete |= is_buffered || root["promptFeedback"]["blockReason"];
  response.error |= root["error"].is_object();
  if (const json::Value usage = root["usageMetadata"]; usage["promptTokenCount"] || usage["totalTokenCount"]) {
    parse_gemini_usage(usage, response);
  }
  response.usage_final = response.complete && response.usage.get_total_tokens() > 0;
}

std::string GeminiFormat::extract_part(json::Value root, const ResponsePart& part) const {
  return build_gemini_chunk(copy_members(root, {"modelVersion", "responseId"}), part.choice_index,
                            part.element.get_raw(), "");
}

bool GeminiFormat::remove_parts(json::Value root, std::span<const ResponsePart> removed_parts,
                                JsonEditor& editor) const {
  std::size_t part_count = 0;
  bool has_grounding = false;
  for (const ResponsePart& part : removed_parts) editor.erase(part.container, part.element);
  for (const json::Value candidate : root["candidates"]) {
    part_count += candidate["content"]["parts"].size();
    has_grounding = has_grounding || candidate["groundingMetadata"];
    if (candidate["finishReason"]) editor.erase(candidate, candidate["finishReason"]);
  }
  return has_grounding || part_count > removed_parts.size();
}

void GeminiFormat::patch_response(json::Value root, const ResponseEpilogue& epilogue, JsonEditor& editor) const {
  for (const json::Value candidate : (root.is_array() ? root.back() : root)["candidates"]) {
    if (!epilogue.needs_normal_stop(candidate["index"].get_count_or_zero())) continue;
    const std::string note = fmt::format(R"({{"text":{}}})", json::quote_string(epilogue.note));
    if (const json::Value parts = candidate["content"]["parts"]) {
      editor.append(parts, note);
    } else {
      editor.set(candidate, "content", fmt::format(R"({{"role":"model","parts":[{}]}})", note));
    }
    editor.set(candidate, "finishReason", R"("STOP")");
  }
}

void GeminiFormat::write_epilogue(const ResponseEpilogue& epilogue, FrameWriter& writer) const {
  for (const std::string& text : epilogue.stop_events) {
    const EditableJson event(text);
    for (const json::Value candidate : event["candidates"]) {
      if (!candidate["finishReason"]) continue;
      const std::int64_t choice_index = candidate["index"].get_count_or_zero();
      writer.write_event(build_gemini_chunk(
          copy_members(event.get_root(), {"usageMetadata", "modelVersion", "responseId"}), choice_index,
          fmt::format(R"({{"text":{}}})", json::quote_string(epilogue.note)),
          epilogue.needs_normal_stop(choice_index) ? R"("STOP")" : candidate["finishReason"].get_raw()));
    }
  }
}

std::string GeminiFormat::build_synthetic_response(const SyntheticResponse& synthetic) const {
  const std::string members = fmt::format(
      R"("usageMetadata":{{"promptTokenCount":0,"candidatesTokenCount":0,"totalTokenCount":0}},"modelVersion":{},"responseId":"{}{}",)",
      synthetic.model, kSyntheticIdMarker, synthetic.unique_id);
  return build_gemini_chunk(members, 0, fmt::format(R"({{"text":{}}})", synthetic.text), R"("STOP")");
}

std::string GeminiFormat::build_error_body(const Refusal& refusal) const {
  const int status = get_http_status(refusal.reason);
  return fmt::format(R"({{"error":{{"code":{},"message":{},"status":"{}"}}}})", status,
                     json::quote_string(refusal.message), get_google_status(status));
}

// Gemini clients ignore an error inside a `data:` line.
void GeminiFormat::write_stream_error(const Refusal& refusal, const ResponseEpilogue& /*epilogue*/,
                                      FrameWriter& writer) const {
  writer.write_out_of_band_error(build_error_body(refusal));
}

}  // namespace loopcurb::wire
