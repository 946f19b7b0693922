#include "openai.hpp"

#include <algorithm>

namespace loopcurb::wire::openai {
namespace {

void inspect_part(json::Value part, bool from_user, RequestInfoBuilder& builder) {
  const std::string_view type = part["type"].get_raw_string();
  if (type.ends_with("text")) {
    if (from_user) builder.add_user_text(part["text"]);
  } else if (type == "image_url" || type == "input_image" || type == "computer_screenshot") {
    builder.add_media(MediaType::image, part["image_url"]["url"] | part["image_url"]);
  } else if (type == "input_audio") {
    builder.add_media(MediaType::audio, part["input_audio"]["data"] | part["input_audio"]);
  } else if (type == "video_url") {
    builder.add_media(MediaType::video, part["video_url"]["url"]);
  } else if (type == "file" || type == "input_file" || type == "document_url") {
    builder.add_media(MediaType::document, part["file"]["file_data"] | part["file_data"] | part["document_url"]);
  }
}

}  // namespace

Role parse_role(json::Value role) {
  if (role.equals("assistant")) return Role::model;
  return role.equals("system") || role.equals("developer") ? Role::system : Role::user;
}

void inspect_common_fields(json::Value root, json::Value output_format, RequestInfoBuilder& builder) {
  RequestInfo& info = builder.get_info();
  info.user = (root["safety_identifier"] | root["user"]).get_text();
  const json::Value tier = root["service_tier"];
  info.pricing_options.tier = parse_service_tier(tier);

  const json::Value tool_choice = root["tool_choice"];
  const bool forces_tool_call = tool_choice.is_object() ? !tool_choice["type"].equals("allowed_tools") ||
                                                              tool_choice["mode"].equals("required") ||
                                                              tool_choice["allowed_tools"]["mode"].equals("required")
                                                        : tool_choice.equals("required") || tool_choice.equals("any");
  info.structured = forces_tool_call || output_format["type"].get_raw_string().starts_with("json");

  const json::Value reasoning = root["reasoning"] | root["reasoning_effort"];
  info.may_reason = reasoning ? !(reasoning["effort"] | reasoning).equals("none")
                              : info.capabilities.reasons_by_default.value_or(false);

  const json::Value key = root["prompt_cache_key"];
  const json::Value options = root["prompt_cache_options"];
  info.has_cache_key = key.is_present();
  info.manages_cache |= options.is_present();
  info.long_cache_lifetime |= options["ttl"].equals("12h");
  for (const json::Value setting : {tier, output_format, reasoning, key}) builder.add_cache_setting(setting);

  for (const json::Value model : root["models"]) info.other_models.push_back({.model = model.get_text()});
}

void inspect_content(json::Value content, bool from_user, RequestInfoBuilder& builder) {
  if (content.is_array()) {
    for (const json::Value part : content) inspect_part(part, from_user, builder);
  } else if (content.is_object()) {
    inspect_part(content, from_user, builder);
  } else if (from_user) {
    builder.add_user_text(content);
  }
}

void add_cache_hints(const EditContext& context, std::string_view part_type) {
  const RequestLayout& layout = context.layout;
  const CacheHints& hints = context.edits.hints;
  if (!hints.key.empty()) context.editor.set(layout.root, "prompt_cache_key", json::quote_string(hints.key));
  if (hints.prefix && layout.leading_system_count > 0) {
    mark_last_text(layout.messages[layout.leading_system_count - 1]["content"], part_type,
                   R"("prompt_cache_breakpoint":{"mode":"explicit"})", context.editor);
  }
}

void request_stream_usage(const EditContext& context) {
  if (context.edits.request_stream_usage)
    set_nested_member(context.layout.root, "stream_options", "include_usage", "true", context.editor);
}

void parse_usage(json::Value usage, ResponseInfo& response) {
  const json::Value input = usage["prompt_tokens"] | usage["input_tokens"];
  const json::Value total = usage["total_tokens"];
  if (!input && !total) return;
  Usage& totals = response.usage;
  update_count(totals.output, usage["completion_tokens"] | usage["output_tokens"]);
  totals.input = input.get_count().value_or(std::max<std::int64_t>(0, total.get_count_or_zero() - totals.output));
  // xAI's reasoning tokens and Gemini's thinking tokens appear only in `total_tokens`.
  totals.output = std::max(totals.output, total.get_count_or_zero() - totals.input);

  const json::Value input_details = usage["prompt_tokens_details"] | usage["input_tokens_details"];
  totals.cache_read =
      std::max({input_details["cached_tokens"].get_count_or_zero(), usage["num_cached_tokens"].get_count_or_zero(),
                usage["prompt_cache_hit_tokens"].get_count_or_zero(), usage["cached_tokens"].get_count_or_zero()});
  update_count(totals.cache_write, input_details["cache_write_tokens"]);
  update_count(totals.cache_write_12h, input_details["cache_write_tokens_details"]["ttl_12h_tokens"]);
  update_count(totals.input_audio, input_details["audio_tokens"]);
  update_count(totals.input_image, input_details["image_tokens"]);

  const json::Value output_details = usage["completion_tokens_details"] | usage["output_tokens_details"];
  update_count(totals.reasoning, output_details["reasoning_tokens"]);
  update_count(totals.output_audio, output_details["audio_tokens"]);
  update_count(totals.output_image, output_details["image_tokens"]);

  update_count(totals.web_searches, usage["server_tool_use_details"]["web_search_requests"]);
  parse_stated_cost(usage, response);
  response.usage_final = true;
}

}  // namespace loopcurb::wire::openai
