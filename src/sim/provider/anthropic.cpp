#include <fmt/format.h>

#include <algorithm>

#include "provider/bounded_cache.hpp"
#include "provider/provider_format.hpp"

namespace loopcurb::sim {
namespace {

using namespace std::chrono_literals;

class AnthropicFormat final : public ProviderFormat {
 public:
  void parse_request(const Json& body, Call& call) override {
    read_settings(body, call);
    read_thread(body, call);
    for (const Json& tool : get_field(body, "tools")) {
      add_block({Kind::tool, dump_without_marker(tool), get_string(tool, "name")}, tool, call);
    }
    for (const Json& block : to_blocks(get_field(body, "system"))) read_block(block, Kind::system, call);
    const Json& messages = body.at("messages");
    call.require(!messages.empty() || !call.previous_id.empty(), "messages: at least one is required");
    const bool drop_invalid_thinking =
        equals_string(get_field(body, "thinking", "block_binding", "prefix_mismatch_behavior"), "drop_block");
    for (const Json& message : messages) read_message(message, drop_invalid_thinking, call);

    if (const Block* unpaired = find_unpaired_block(call.prompt)) {
      call.reject(
          {unpaired->kind == Kind::tool_call
               ? fmt::format("`tool_use` {} has no `tool_result` immediately after it.", unpaired->call_id)
               : fmt::format("`tool_result` for {} has no `tool_use` in the message before.", unpaired->call_id)});
    }
    read_top_level_marker(body, call);
    check_markers(call);
  }

  Json make_response_body(const Call& call, const Completion& completion) const override {
    Json content = Json::array();
    if (!completion.thinking.empty()) {
      content.push_back({{"type", "thinking"},
                         {"thinking", completion.thinking},
                         {"signature", sign_thinking(call, completion.thinking)}});
    }
    if (!completion.text.empty()) content.push_back({{"type", "text"}, {"text", completion.text}});
    for (const ToolCall& tool : completion.tool_calls) {
      content.push_back({{"type", "tool_use"},
                         {"id", tool.id},
                         {"name", tool.name},
                         {"input", parse_arguments_object(tool.arguments)}});
    }
    const Usage& usage = completion.usage;
    return {{"id", "msg_" + completion.id},
            {"type", "message"},
            {"role", "assistant"},
            {"model", call.model},
            {"content", content},
            {"stop_reason", completion.truncated            ? "max_tokens"
                            : completion.tool_calls.empty() ? "end_turn"
                                                            : "tool_use"},
            {"stop_sequence", nullptr},
            {"usage",
             {{"input_tokens", usage.input - usage.cache_read - usage.cache_write},
              {"cache_creation_input_tokens", usage.cache_write},
              {"cache_read_input_tokens", usage.cache_read},
              {"cache_creation",
               {{"ephemeral_5m_input_tokens", usage.cache_write - usage.cache_write_1h},
                {"ephemeral_1h_input_tokens", usage.cache_write_1h}}},
              {"output_tokens", usage.output},
              {"service_tier", "standard"}}}};
  }

  Events make_events(const Call& call, const Completion& completion) const override {
    const Json message = make_response_body(call, completion);
    Json initial_message = message;
    initial_message["content"] = Json::array();
    initial_message["stop_reason"] = nullptr;
    initial_message["usage"]["output_tokens"] = 1;
    Events events{format_typed_event({{"type", "message_start"}, {"message", initial_message}}),
                  format_typed_event({{"type", "ping"}})};
    for (std::size_t i = 0; i < message["content"].size(); ++i)
      append_block_events(message["content"], i, completion, events);

    Json usage = message["usage"];
    usage.erase("cache_creation");
    usage.erase("service_tier");
    const Json delta = {{"stop_reason", message["stop_reason"]}, {"stop_sequence", nullptr}};
    events.push_back(format_typed_event({{"type", "message_delta"}, {"delta", delta}, {"usage", usage}}));
    events.push_back(format_typed_event({{"type", "message_stop"}}));
    return events;
  }

  Json make_error_body(const ApiError& error) const override {
    Json detail = {{"type", get_error_type(error.status)}, {"message", error.message}};
    if (!error.code.empty()) detail["details"] = {{"error_code", error.code}};
    return {{"type", "error"}, {"error", detail}, {"request_id", "req_" + generate_random_hex(12)}};
  }

  void store_completion(const Call& call, const Completion& completion) override {
    if (Thread* previous_thread = threads_.find(call.previous_id)) *previous_thread = {.continued = true};
    Thread thread{call.prompt};
    std::ranges::copy(make_blocks(completion), std::back_inserter(thread.history));
    for (Block& block : thread.history) block.cache_ttl.reset();
    const std::size_t size_bytes = estimate_memory_bytes(thread.history);
    threads_.put("msg_" + completion.id, std::move(thread), size_bytes);
  }

 private:
  struct Thread {
    std::vector<Block> history{};
    bool continued = false;
  };

  static std::string_view get_error_type(int status) {
    switch (status) {
      case 401: return "authentication_error";
      case 404: return "not_found_error";
      case 429: return "rate_limit_error";
      case 529: return "overloaded_error";
      default: return status >= 500 ? "api_error" : "invalid_request_error";
    }
  }

  static void read_settings(const Json& body, Call& call) {
    call.max_output_tokens = get_integer(body, "max_tokens");
    call.require(call.max_output_tokens || call.target.contains("/count_tokens"), "max_tokens: Field required");
    const std::string thinking = get_string(body, "thinking", "type");
    call.thinking = thinking == "enabled" || thinking == "adaptive";
    if (thinking == "enabled") {
      const std::int64_t budget = get_integer(body, "thinking", "budget_tokens").value_or(0);
      call.require(budget >= 1024, "thinking.budget_tokens must be at least 1024");
      call.require(budget < call.max_output_tokens.value_or(kFullOutputCap),
                   "`max_tokens` must be greater than `thinking.budget_tokens`");
    }
    const std::string choice = get_field(body, "tool_choice").is_null() ? "auto" : body["tool_choice"].at("type");
    call.tools_forbidden = choice == "none";
    call.cache_settings = choice + dump_json(get_field(body, "thinking")) + get_string(body, "output_config", "effort");
    for (const Json* format : {&get_field(body, "output_config", "format"), &get_field(body, "output_format")}) {
      if (!format->is_null()) call.json_schema = dump_json(get_field(*format, "schema"));
    }
  }

  void read_thread(const Json& body, Call& call) {
    call.store = !get_field(body, "thread").is_null();
    if (!equals_string(get_field(body, "thread", "type"), "continue")) return;
    call.require(!body.contains("system") && !body.contains("tools"),
                 "`system` and `tools` come from the thread and cannot be sent with a `continue`");
    call.previous_id = get_string(body, "thread", "previous_message_id");
    const Thread* thread = threads_.find(call.previous_id);
    if (thread == nullptr) {
      call.reject({fmt::format("No thread was found for {}.", call.previous_id), 404, "thread_not_found"});
    } else if (thread->continued) {
      call.reject({fmt::format("{} has been continued already.", call.previous_id), 400, "thread_already_continued"});
    } else {
      call.prompt = thread->history;
    }
  }

  static Json to_blocks(const Json& content) {
    return content.is_string() ? Json::array({{{"type", "text"}, {"text", content}}}) : content;
  }

  static std::string dump_without_marker(Json block) {
    block.erase("cache_control");
    return dump_json(block);
  }

  static std::string sign_thinking(const Call& call, std::string_view thinking) {
    return make_signature(combine_fingerprints(fingerprint_blocks(call.prompt), compute_fingerprint(thinking)));
  }

  static void read_message(const Json& message, bool drop_invalid_thinking, Call& call) {
    const std::string role = get_string(message, "role");
    const bool system_allowed = parse_model_generation(call.model) >= 50;
    call.require(role == "user" || role == "assistant" || (role == "system" && system_allowed),
                 fmt::format("messages: this model does not take the role '{}'", role));
    const Kind kind = role == "user" ? Kind::user : role == "system" ? Kind::system : Kind::assistant;
    const Json blocks = to_blocks(message.at("content"));
    call.require(!blocks.empty(), "messages: content must not be empty");
    for (const Json& block : blocks) {
      if (equals_string(get_field(block, "type"), "thinking")) {
        call.require(&block != &blocks.back(), "The last block of an assistant message cannot be `thinking`.");
        const bool is_signature_valid =
            get_string(block, "signature") == sign_thinking(call, get_string(block, "thinking"));
        if (!is_signature_valid && drop_invalid_thinking) continue;
        call.require(is_signature_valid,
                     "Invalid `signature` in `thinking` block: it, or what came before it, has changed.");
      }
      read_block(block, kind, call);
    }
  }

  static void read_block(const Json& source, Kind role_kind, Call& call) {
    const std::string type = source.at("type");
    Block block{role_kind};
    if (type == "text") {
      block.text = source.at("text");
      call.require(!block.text.empty(), "text content blocks must be non-empty");
    } else if (type == "thinking" || type == "redacted_thinking") {
      block = {Kind::thinking, get_string(source, "thinking")};
      call.require(!source.contains("cache_control"), "cache_control cannot be set on a thinking block");
    } else if (type == "tool_use") {
      block = {Kind::tool_call, dump_json(source.at("input")), source.at("name"), source.at("id")};
    } else if (type == "tool_result") {
      block = {.kind = Kind::tool_result, .call_id = source.at("tool_use_id")};
      for (const Json& part : to_blocks(get_field(source, "content"))) {
        block.text += part.contains("text") ? get_string(part, "text") : dump_without_marker(part);
        if (part.contains("cache_control")) block.cache_ttl = read_cache_ttl(part, call);
      }
    } else {
      block.text = dump_without_marker(source);
    }
    add_block(std::move(block), source, call);
  }

  static std::optional<Duration> read_cache_ttl(const Json& object, Call& call) {
    const Json& marker = get_field(object, "cache_control");
    if (marker.is_null()) return std::nullopt;
    const std::string ttl = marker.value("ttl", "5m");
    call.require(equals_string(get_field(marker, "type"), "ephemeral") && (ttl == "5m" || ttl == "1h"),
                 "cache_control must be of type 'ephemeral', with a ttl of '5m' or '1h'");
    return ttl == "1h" ? 1h : 5min;
  }

  static void add_block(Block block, const Json& source, Call& call) {
    if (!block.cache_ttl) block.cache_ttl = read_cache_ttl(source, call);
    call.prompt.push_back(std::move(block));
  }

  static std::ptrdiff_t count_markers(const Call& call) {
    return std::ranges::count_if(call.prompt, [](const Block& block) { return block.cache_ttl.has_value(); });
  }

  static void read_top_level_marker(const Json& body, Call& call) {
    const std::optional<Duration> ttl = read_cache_ttl(body, call);
    const auto last = std::ranges::find_if(call.prompt.rbegin(), call.prompt.rend(),
                                           [](const Block& block) { return block.kind != Kind::thinking; });
    if (!ttl || last == call.prompt.rend()) return;
    call.require(count_markers(call) < 4, "Top-level cache_control exceeds the limit of 4 markers.");
    call.require(last->cache_ttl.value_or(*ttl) == *ttl, "Top-level cache_control differs from the last block's.");
    last->cache_ttl = ttl;
  }

  static void check_markers(Call& call) {
    call.require(count_markers(call) <= 4, "At most 4 blocks may have cache_control.");
    Duration min_ttl = 1h;
    for (const Block& block : call.prompt) {
      if (!block.cache_ttl) continue;
      call.require(*block.cache_ttl <= min_ttl, "A cache_control of '1h' must not come after one of '5m'.");
      min_ttl = *block.cache_ttl;
    }
  }

  static void append_block_events(const Json& content, std::size_t index, const Completion& completion,
                                  Events& events) {
    const auto send_deltas = [&](std::string_view type, const char* key, std::string_view text, int chunk_count) {
      for (const std::string_view chunk : split_evenly(text, chunk_count)) {
        const Json delta = {{"type", type}, {key, chunk}};
        events.push_back(format_typed_event({{"type", "content_block_delta"}, {"index", index}, {"delta", delta}}));
      }
    };
    Json empty_block = content[index];
    for (const char* key : {"thinking", "signature", "text"}) {
      if (empty_block.contains(key)) empty_block[key] = "";
    }
    if (empty_block.contains("input")) empty_block["input"] = Json::object();

    events.push_back(
        format_typed_event({{"type", "content_block_start"}, {"index", index}, {"content_block", empty_block}}));
    send_deltas("thinking_delta", "thinking", get_string(content[index], "thinking"), 2);
    send_deltas("signature_delta", "signature", get_string(content[index], "signature"), 1);
    send_deltas("text_delta", "text", get_string(content[index], "text"), completion.text_event_count);
    if (empty_block.contains("input")) {
      send_deltas("input_json_delta", "partial_json",
                  completion.tool_calls[index + completion.tool_calls.size() - content.size()].arguments, 3);
    }
    events.push_back(format_typed_event({{"type", "content_block_stop"}, {"index", index}}));
  }

  BoundedCache<std::string, Thread> threads_{kMaxStoredBytes};
};

}  // namespace

std::unique_ptr<ProviderFormat> make_anthropic_format() { return std::make_unique<AnthropicFormat>(); }

}  // namespace loopcurb::sim
