#include "response_parse_state.hpp"

#include <algorithm>
#include <ranges>

#include "loopcurb/core/text.hpp"

namespace loopcurb::wire {

void ResponseParseState::set_id_and_model(json::Value id, json::Value model) {
  constexpr std::size_t kMaxResponseIdBytes = 1024;
  if (response.id.empty() && id.get_raw().size() <= kMaxResponseIdBytes) id.append_text(response.id);
  if (response.model.empty() && model.get_raw().size() <= kMaxResponseIdBytes) model.append_text(response.model);
}

void ResponseParseState::count_output(json::Value text) {
  const std::string_view bytes = text.is_string() ? text.get_raw_string() : text ? text.get_raw() : "";
  if (bytes.empty()) return;
  ++response.delta_count;
  response.output_bytes += std::ssize(bytes);
}

void ResponseParseState::count_text(json::Value text) {
  count_output(text);
  has_text = has_text || !text.get_raw_string().empty();
}

std::size_t ResponseParseState::add_call(ToolCall tool_call) {
  if (response.tool_calls.size() < kMaxSlots) {
    response.tool_calls.push_back(std::move(tool_call));
  } else {
    overflowed = true;
  }
  return response.tool_calls.size() - 1;
}

void ResponseParseState::add_arguments(std::size_t call_index, std::string_view fragment) {
  ToolCall& tool_call = response.tool_calls[call_index];
  if (tool_call.oversized) return;
  const std::string_view accepted = truncate_utf8(fragment, max_argument_bytes_ - tool_call.arguments.size());
  tool_call.arguments += accepted;
  tool_call.oversized = accepted.size() < fragment.size();
}

void ResponseParseState::add_arguments(std::size_t call_index, json::Value fragment) {
  if (!fragment) return;
  if (!fragment.is_string()) {
    add_arguments(call_index, fragment.get_raw());
    return;
  }
  add_arguments(call_index, fragment.get_text());
}

ResponseParseState::Slot* ResponseParseState::find_slot(std::int64_t choice_index, std::int64_t index) {
  for (Slot& slot : slots_ | std::views::reverse) {
    if (slot.index == index && slot.choice_index == choice_index) return &slot;
  }
  return nullptr;
}

ResponseParseState::Slot& ResponseParseState::add_slot(const Slot& slot) {
  if (slots_.size() < kMaxSlots) return slots_.emplace_back(slot);
  overflowed = true;
  return slots_.back() = slot;
}

ServiceTier parse_service_tier(json::Value name) {
  const std::string_view tier_name = name.get_raw_string();
  if (tier_name == "ultrafast") return ServiceTier::ultrafast;
  if (tier_name.ends_with("flex") || tier_name.ends_with("FLEX")) return ServiceTier::flex;
  const bool is_priority = tier_name == "fast" || tier_name.ends_with("priority") || tier_name.ends_with("PRIORITY");
  return is_priority ? ServiceTier::priority : ServiceTier::standard;
}

void update_service_tier(json::Value name, ResponseInfo& response) {
  if (!name.is_string() || name.equals("auto")) return;
  response.pricing_options.tier = parse_service_tier(name);
  response.tier_reported = true;
}

void parse_stated_cost(json::Value usage, ResponseInfo& response) {
  constexpr double kTicksPerUsd = 1e10;
  if (const auto ticks = usage["cost_in_usd_ticks"].get_number())
    response.stated_cost = from_usd(*ticks / kTicksPerUsd);
  const json::Value cost = usage["cost"];
  if (const auto usd = (cost["total_cost"] | cost).get_number()) {
    // With `is_byok` (the caller's own provider key), OpenRouter's `cost` contains only its fee.
    const auto upstream = usage["cost_details"]["upstream_inference_cost"].get_number();
    response.stated_cost = from_usd(*usd + (usage["is_byok"].is_true() ? upstream.value_or(0) : 0));
  }
}

}  // namespace loopcurb::wire
