#include <fmt/format.h>

#include <set>

#include "provider/bounded_cache.hpp"
#include "provider/provider_format.hpp"

namespace loopcurb::sim {
namespace {

/// Serialises one response as events with sequence numbers.
class ResponseEventWriter {
 public:
  ResponseEventWriter(const Json& response, Completion completion) {
    Json initial_response = response;
    initial_response.update({{"status", "in_progress"}, {"incomplete_details", nullptr}, {"usage", nullptr}});
    initial_response["output"] = Json::array();
    append_event("created", {{"response", initial_response}});
    append_event("in_progress", {{"response", initial_response}});
    const Json& output = response["output"];
    const std::size_t first_call_index = output.size() - completion.tool_calls.size();
    for (std::size_t i = 0; i < first_call_index; ++i) append_text_events(output[i], i, completion.text_event_count);
    for (std::size_t i = first_call_index; i < output.size(); ++i) {
      if (output[i].contains("input")) completion.tool_calls[i - first_call_index].arguments = output[i]["input"];
    }
    for (const ArgumentDelta& delta : make_argument_deltas(completion)) {
      append_argument_events(output[first_call_index + delta.call_index], first_call_index + delta.call_index, delta);
    }
    append_event(get_string(response, "status"), {{"response", response}});
  }

  Events take_events() { return std::move(events_); }

 private:
  void append_event(std::string_view type, const Json& fields, const Json& position = Json::object()) {
    Json event = {{"type", fmt::format("response.{}", type)}, {"sequence_number", events_.size()}};
    event.update(position);
    event.update(fields);
    events_.push_back(format_typed_event(event));
  }

  void open_item(Json item, std::size_t index, const char* key, const Json& empty) {
    item[key] = empty;
    if (item.contains("status")) item["status"] = "in_progress";
    append_event("output_item.added", {{"output_index", index}, {"item", item}});
  }

  void append_text_events(const Json& item, std::size_t index, int chunk_count) {
    const bool is_reasoning = equals_string(item["type"], "reasoning");
    const char* list_key = is_reasoning ? "summary" : "content";
    const std::string part_event = is_reasoning ? "reasoning_summary_part" : "content_part";
    const std::string text_event = is_reasoning ? "reasoning_summary_text" : "output_text";
    const Json position = {{"item_id", item["id"]}, {"output_index", index}, {fmt::format("{}_index", list_key), 0}};
    const Json& part = item[list_key][0];
    const std::string text = get_string(part, "text");
    Json empty_part = part;
    empty_part["text"] = "";

    open_item(item, index, list_key, Json::array());
    append_event(part_event + ".added", {{"part", empty_part}}, position);
    for (const std::string_view chunk : split_evenly(text, is_reasoning ? 2 : chunk_count)) {
      append_event(text_event + ".delta", {{"delta", chunk}}, position);
    }
    append_event(text_event + ".done", {{"text", text}}, position);
    append_event(part_event + ".done", {{"part", part}}, position);
    append_event("output_item.done", {{"output_index", index}, {"item", item}});
  }

  void append_argument_events(const Json& item, std::size_t index, const ArgumentDelta& delta) {
    const char* key = item.contains("input") ? "input" : "arguments";
    const std::string event = fmt::format("{}_{}", get_string(item, "type"), key);
    const Json position = {{"item_id", item["id"]}, {"output_index", index}};
    if (delta.is_first) open_item(item, index, key, "");
    append_event(event + ".delta", {{"delta", delta.text}}, position);
    if (!delta.is_last) return;
    append_event(event + ".done", {{key, item[key]}}, position);
    append_event("output_item.done", {{"output_index", index}, {"item", item}});
  }

  Events events_;
};

class ResponsesFormat final : public ProviderFormat {
 public:
  void parse_request(const Json& body, Call& call) override {
    read_openai_settings(body, call);
    if (const std::string text = get_string(body, "instructions"); !text.empty()) {
      call.prompt.push_back({Kind::system, text, std::string(kInstructions)});
    }
    call.store = get_field(body, "store").is_null() || body["store"].get<bool>();
    call.background = is_true(get_field(body, "background"));
    call.require(call.store || !call.background, "A background response must be stored.");
    read_stored_history(body, call);
    read_input(get_field(body, "input"), call);
    if (const Block* unpaired = find_unpaired_block(call.prompt, /*any_order=*/true)) {
      call.reject({unpaired->kind == Kind::tool_call
                       ? fmt::format("No tool output found for function call {}.", unpaired->call_id)
                       : fmt::format("No tool call found for the output with call_id {}.", unpaired->call_id)});
    }

    call.max_output_tokens = get_integer(body, "max_output_tokens");
    call.require(call.max_output_tokens.value_or(16) >= 16, "'max_output_tokens' must be at least 16.");
    const std::string effort = get_string(body, "reasoning", "effort");
    call.thinking = !effort.empty() && effort != "none";
    const Json& format = get_field(body, "text", "format");
    if (get_string(format, "type").starts_with("json"))
      call.json_schema = dump_json(format.value("schema", Json::object()));

    Json echoed_fields = {{"instructions", nullptr}, {"max_output_tokens", nullptr}, {"previous_response_id", nullptr},
                          {"store", true},           {"tool_choice", "auto"},        {"tools", Json::array()}};
    for (const auto& [key, value] : echoed_fields.items()) value = body.value(key, value);
    call.echoed_fields = dump_json(echoed_fields);
  }

  Json make_response_body(const Call& call, const Completion& completion) const override {
    return call.background ? make_pending_response(make_final_response(call, completion), "queued")
                           : make_final_response(call, completion);
  }

  Events make_events(const Call& call, const Completion& completion) const override {
    return ResponseEventWriter(make_final_response(call, completion), completion).take_events();
  }

  Json make_error_body(const ApiError& error) const override { return make_openai_error(error); }

  void store_completion(const Call& call, const Completion& completion) override {
    StoredResponse stored{.body = make_final_response(call, completion), .completion = completion};
    if (call.background && !call.stream) stored.ready_at = completion.created + completion.delay;
    std::ranges::copy_if(call.prompt, std::back_inserter(stored.history),
                         [](const Block& block) { return block.kind != Kind::tool && block.name != kInstructions; });
    std::ranges::copy(make_blocks(completion), std::back_inserter(stored.history));

    std::string reasoning_id;
    for (const Json& item : stored.body["output"]) {
      const std::string id = get_string(item, "id");
      items_.put(id, {item, std::exchange(reasoning_id, id.starts_with("rs_") ? id : "")},
                 kItemOverheadBytes + dump_json(item).size());
    }
    const std::size_t weight =
        estimate_memory_bytes(stored.history) + 4 * call.echoed_fields.size() + 4 * kItemOverheadBytes;
    if (!call.conversation_id.empty()) conversations_.put(call.conversation_id, stored.history, weight);
    responses_.put("resp_" + completion.id, std::move(stored), weight);
  }

  std::optional<Events> handle_storage_request(std::string_view method, std::string_view path, bool stream,
                                               Time now) override {
    if (method == "POST" && path.ends_with("/conversations")) {
      const std::string id = "conv_" + generate_random_hex(12);
      conversations_.put(id, {}, kItemOverheadBytes);
      return Events{dump_json({{"id", id}, {"object", "conversation"}, {"metadata", Json::object()}})};
    }
    const bool is_cancel = method == "POST" && path.ends_with("/cancel");
    if (is_cancel) path = path.substr(0, path.rfind('/'));
    const std::string id(path.substr(path.rfind('/') + 1));
    StoredResponse* stored = responses_.find(id);
    if (stored == nullptr) return std::nullopt;
    if (method == "DELETE") {
      responses_.erase(id);
      return Events{dump_json({{"id", id}, {"object", "response.deleted"}, {"deleted", true}})};
    }
    if (stream) return ResponseEventWriter(stored->body, stored->completion).take_events();
    stored->cancelled |= is_cancel && now < stored->ready_at;
    if (stored->cancelled) return Events{dump_json(make_pending_response(stored->body, "cancelled"))};
    return Events{
        dump_json(now < stored->ready_at ? make_pending_response(stored->body, "in_progress") : stored->body)};
  }

 private:
  /// The name of the block that holds `instructions`, which the next response does not inherit.
  static constexpr std::string_view kInstructions = "@";
  static constexpr std::size_t kItemOverheadBytes = 512;

  struct StoredResponse {
    Json body{};
    Completion completion{};
    std::vector<Block> history{};
    Time ready_at{};
    bool cancelled = false;
  };
  struct StoredItem {
    Json body;
    std::string reasoning_id;  // id of the reasoning item that must precede this item
  };

  void read_stored_history(const Json& body, Call& call) {
    const Json& conversation = get_field(body, "conversation");
    call.conversation_id = conversation.is_object() ? get_string(conversation, "id") : get_string(body, "conversation");
    call.previous_id = get_string(body, "previous_response_id");
    call.require(call.conversation_id.empty() || call.previous_id.empty(),
                 "'previous_response_id' and 'conversation' are mutually exclusive.");
    if (const StoredResponse* stored = responses_.find(call.previous_id)) {
      std::ranges::copy(stored->history, std::back_inserter(call.prompt));
    } else if (!call.previous_id.empty()) {
      call.reject({fmt::format("Previous response with id '{}' not found.", call.previous_id), 400,
                   "previous_response_not_found"});
    }
    if (const auto* history = conversations_.find(call.conversation_id)) {
      std::ranges::copy(*history, std::back_inserter(call.prompt));
    } else if (!call.conversation_id.empty()) {
      call.reject({fmt::format("Conversation with id '{}' not found.", call.conversation_id), 404});
    }
  }

  void read_input(const Json& input, Call& call) {
    call.require(!input.empty() || !call.previous_id.empty() || !call.conversation_id.empty(), "'input' is missing.");
    if (input.is_string()) {
      read_openai_content(input, {}, call);
      return;
    }
    std::set<std::string> ids;
    std::string reasoning_id;  // id of the previous item, if it was a reasoning item
    const auto reject_orphan_reasoning = [&] {
      call.reject({fmt::format("Item '{}' of type 'reasoning' lacks its following item.", reasoning_id)});
    };
    for (const Json& input_item : input) {
      const std::string id = get_string(input_item, "id");
      call.require(id.empty() || ids.insert(id).second, fmt::format("Duplicate item found with id {}.", id));
      const StoredItem* stored = items_.find(id);
      const bool is_reference = equals_string(get_field(input_item, "type"), "item_reference");
      if (!is_reference || stored != nullptr) read_item(is_reference ? stored->body : input_item, call);
      const Kind kind = is_reference && stored == nullptr ? Kind::user : call.prompt.back().kind;
      const bool from_model = kind == Kind::assistant || kind == Kind::tool_call;

      const bool must_be_stored = is_reference || (from_model && call.store) ||
                                  (kind == Kind::thinking && get_field(input_item, "encrypted_content").is_null());
      if (must_be_stored && !id.empty() && stored == nullptr) {
        call.reject({fmt::format("Item with id '{}' not found.", id), 404});
      }
      if (stored != nullptr && !stored->reasoning_id.empty() && stored->reasoning_id != reasoning_id) {
        call.reject({fmt::format("Item '{}' lacks its 'reasoning' item '{}'.", id, stored->reasoning_id)});
      }
      if (!reasoning_id.empty() && !from_model) reject_orphan_reasoning();
      reasoning_id = kind == Kind::thinking ? id : "";
    }
    if (!reasoning_id.empty()) reject_orphan_reasoning();
  }

  /// Appends at least one block to `call.prompt`.
  static void read_item(const Json& item, Call& call) {
    const std::string type = item.value("type", "message");
    if (type == "message") {
      const Kind kind = parse_role(get_string(item, "role"), call);
      const Json& content = item.at("content");
      for (const Json& part : content) {
        const std::string part_type = get_string(part, "type");
        call.require(part.is_string() || part_type.starts_with("input_") != (kind == Kind::assistant),
                     fmt::format("Content type '{}' is invalid for the role of its message.", part_type));
      }
      read_openai_content(content.empty() ? Json("") : content, {kind}, call);
    } else if (type == "function_call" || type == "custom_tool_call") {
      call.prompt.push_back({Kind::tool_call, item.at(type == "function_call" ? "arguments" : "input"), item.at("name"),
                             item.at("call_id")});
    } else if (type.ends_with("_call_output")) {
      read_openai_content(item.at("output"), {.kind = Kind::tool_result, .call_id = item.at("call_id")}, call);
    } else if (type == "reasoning") {
      call.prompt.push_back({Kind::thinking});
      for (const Json& part : item.at("summary")) call.prompt.back().text += get_string(part, "text");
    } else {
      call.prompt.push_back({Kind::system, type});
      read_additional_tools(get_field(item, "tools"), call);
    }
  }

  static void read_additional_tools(const Json& tools, Call& call) {
    for (const Json& tool : tools) {
      if (tool.contains("tools")) {
        read_additional_tools(tool["tools"], call);
      } else {
        call.prompt.push_back({Kind::tool, dump_json(tool), get_string(tool, "name")});
      }
    }
  }

  static Json make_output(const Completion& completion) {
    Json output = Json::array();
    if (!completion.thinking.empty()) {
      output.push_back({{"id", "rs_" + completion.id},
                        {"type", "reasoning"},
                        {"encrypted_content", make_signature(compute_fingerprint(completion.id))},
                        {"summary", Json::array({{{"type", "summary_text"}, {"text", completion.thinking}}})}});
    }
    if (!completion.text.empty()) {
      const Json part = {{"type", "output_text"}, {"annotations", Json::array()}, {"text", completion.text}};
      output.push_back({{"id", "msg_" + completion.id},
                        {"type", "message"},
                        {"status", completion.truncated ? "incomplete" : "completed"},
                        {"content", Json::array({part})},
                        {"role", "assistant"}});
    }
    for (const ToolCall& tool : completion.tool_calls) {
      // Arguments that are a JSON string are the input of a custom tool.
      const Json input = Json::parse(tool.arguments, nullptr, false);
      output.push_back({{"id", fmt::format("{}_{}{}", input.is_string() ? "ctc" : "fc", completion.id, output.size())},
                        {"type", input.is_string() ? "custom_tool_call" : "function_call"},
                        {"status", "completed"},
                        {input.is_string() ? "input" : "arguments", input.is_string() ? input : Json(tool.arguments)},
                        {"call_id", tool.id},
                        {"name", tool.name}});
    }
    return output;
  }

  static Json make_final_response(const Call& call, const Completion& completion) {
    const Usage& usage = completion.usage;
    Json response = {{"id", "resp_" + completion.id},
                     {"object", "response"},
                     {"created_at", completion.created.time_since_epoch() / std::chrono::seconds(1)},
                     {"status", completion.truncated ? "incomplete" : "completed"},
                     {"background", call.background},
                     {"error", nullptr},
                     {"incomplete_details", completion.truncated ? Json{{"reason", "max_output_tokens"}} : Json()},
                     {"model", call.model},
                     {"output", make_output(completion)},
                     {"service_tier", "default"}};
    if (!call.echoed_fields.empty()) response.update(Json::parse(call.echoed_fields));
    if (!call.conversation_id.empty()) response["conversation"] = {{"id", call.conversation_id}};
    response["usage"] = {
        {"input_tokens", usage.input},
        {"input_tokens_details", {{"cached_tokens", usage.cache_read}, {"cache_write_tokens", usage.cache_write}}},
        {"output_tokens", usage.output},
        {"output_tokens_details", {{"reasoning_tokens", usage.reasoning}}},
        {"total_tokens", usage.get_total_tokens()}};
    return response;
  }

  static Json make_pending_response(Json response, std::string_view status) {
    response["status"] = status;
    response["output"] = Json::array();
    response["usage"] = nullptr;
    return response;
  }

  BoundedCache<std::string, StoredResponse> responses_{kMaxStoredBytes};
  BoundedCache<std::string, std::vector<Block>> conversations_{kMaxStoredBytes};
  BoundedCache<std::string, StoredItem> items_{kMaxStoredBytes};
};

}  // namespace

std::unique_ptr<ProviderFormat> make_responses_format() { return std::make_unique<ResponsesFormat>(); }

}  // namespace loopcurb::sim
