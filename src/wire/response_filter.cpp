#include "response_filter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace loopcurb::wire {
namespace {

constexpr std::size_t kMaxBufferedBytes = std::size_t{32} << 20U;

bool is_tool_call(const ResponsePart& part) {
  return part.kind == ResponsePart::Kind::tool || part.kind == ResponsePart::Kind::embedded_tool_call;
}

}  // namespace

ResponseFilter::ResponseFilter(const ResponseOptions& options, ResponseParseState& parse_state, FrameWriter& writer)
    : options_(options), format_(get_format(options.api)), parse_state_(parse_state), writer_(writer) {}

bool ResponseFilter::has_buffered_output() const {
  return options_.wrap_up || reordered_ || !epilogue_.stop_events.empty() ||
         std::ranges::any_of(calls_,
                             [](const ToolCallState& call_state) { return call_state.action != ToolAction::allow; });
}

void ResponseFilter::check_tool_call(const ResponsePart& part) {
  calls_.resize(parse_state_.response.tool_calls.size());
  ToolCallState& call_state = calls_[part.call_index];
  const ToolCall& tool_call = parse_state_.response.tool_calls[part.call_index];
  call_state.choice_index = part.choice_index;
  if (call_state.decided) {
    // More arguments after evaluation, or a longer name after the name check, could turn an allowed call into a
    // different call.
    const bool renamed = tool_call.name.size() != call_state.name_bytes;
    const bool extended = call_state.evaluated && part.kind == ResponsePart::Kind::tool;
    if (call_state.action == ToolAction::allow && (renamed || extended) &&
        !options_.tool_filter->is_allowed_by_name(tool_call))
      failed_ = true;
    return;
  }
  call_state.name_bytes = tool_call.name.size();
  if (!tool_call.name.empty() && options_.tool_filter->is_allowed_by_name(tool_call)) {
    call_state.decided = true;
    call_state.action = ToolAction::allow;
    release_call(part.call_index);
  } else if (part.completes_call) {
    evaluate_call(part.call_index);
  }
}

void ResponseFilter::evaluate_call(std::size_t call_index) {
  ToolCallState& call_state = calls_[call_index];
  call_state.decided = call_state.evaluated = true;
  call_state.action = options_.tool_filter->evaluate_call(parse_state_.response.tool_calls[call_index]);
  if (call_state.action == ToolAction::allow) release_call(call_index);
  if (call_state.action == ToolAction::deny) call_state.buffered_events.clear();
}

void ResponseFilter::release_call(std::size_t call_index) {
  for (const std::string& text : std::exchange(calls_[call_index].buffered_events, {})) {
    EditableJson buffered_event(text);
    ResponseParseState scratch_state(0);
    ParsedEvent event;
    format_.parse_response(buffered_event.get_root(), false, scratch_state, event);
    for (const ResponsePart& part : event.parts) adjust_forwarded_part(part, buffered_event.editor);
    flush_text_end_events();
    writer_.write_event(buffered_event.apply_edits());
  }
}

bool ResponseFilter::is_withheld(const ResponsePart& part) const {
  if (is_tool_call(part)) return calls_[part.call_index].action != ToolAction::allow;
  return part.kind == ResponsePart::Kind::thinking && thinking_dropped_.at(part.index.get_count_or_zero());
}

void ResponseFilter::buffer_event(std::vector<std::string>& buffer, std::string json) {
  buffered_bytes_ += json.size();
  failed_ = failed_ || buffered_bytes_ > kMaxBufferedBytes;
  buffer.push_back(std::move(json));
}

void ResponseFilter::withhold_part(json::Value root, const ResponsePart& part) {
  IndexMapping& mapping = index_mappings_[part.choice_index];
  if (!mapping.shifted && mapping.client_indexes.empty()) mapping.next_index = part.index.get_count_or_zero();
  mapping.shifted = true;
  writer_.renumber_from(root["sequence_number"].get_count());
  save_orphaned_signature(part);
  if (part.kind == ResponsePart::Kind::tool && get_action(part.call_index) == ToolAction::ask) {
    buffer_event(calls_[part.call_index].buffered_events, format_.extract_part(root, part));
  }
}

/// Renumbers a forwarded `part` to follow the parts already sent, and attaches `orphaned_signature_` to the first call.
void ResponseFilter::adjust_forwarded_part(const ResponsePart& part, JsonEditor& editor) {
  if (const auto provider_index = part.index.get_count()) {
    IndexMapping& mapping = index_mappings_[part.choice_index];
    const auto [entry, inserted] =
        mapping.client_indexes.try_emplace(*provider_index, mapping.shifted ? mapping.next_index : *provider_index);
    if (inserted) mapping.next_index = entry->second + 1;
    if (entry->second != *provider_index) editor.replace(part.index, std::to_string(entry->second));
    // A stop event that repeats the output must then be reordered too.
    reordered_ = reordered_ || (entry->second != *provider_index && !format_.get_traits().has_content_in_stop_event);
  }
  if (part.kind != ResponsePart::Kind::tool || std::exchange(has_forwarded_call_, true)) return;
  if (!part.signature && !orphaned_signature_.empty()) editor.append(part.element, orphaned_signature_);
}

void ResponseFilter::flush_text_end_events() {
  for (const std::string& event : std::exchange(epilogue_.text_end_events, {})) writer_.write_event(event);
}

void ResponseFilter::check_event(const ParsedEvent& event) {
  for (const ResponsePart& part : event.parts) {
    if (is_tool_call(part)) check_tool_call(part);
    // A thinking block's signature covers all preceding content, so the block is invalid once earlier content is
    // withheld.
    if (part.kind == ResponsePart::Kind::thinking)
      thinking_dropped_.try_emplace(part.index.get_count_or_zero(), has_buffered_output());
    if (part.kind == ResponsePart::Kind::embedded_tool_call && is_withheld(part) && !event.has_stop_reason)
      failed_ = true;
  }
  failed_ = failed_ || parse_state_.overflowed;
}

void ResponseFilter::filter_event(const Frame& frame, json::Value root, const ParsedEvent& event) {
  if (epilogue_.first_event.empty()) epilogue_.first_event = frame.data;
  check_event(event);
  if (failed_) return;
  if (event.has_stop_reason || event.is_last) {
    for (std::size_t call_index = 0; call_index < calls_.size(); ++call_index) {
      if (!calls_[call_index].decided &&
          (event.choice_index < 0 || event.choice_index == calls_[call_index].choice_index))
        evaluate_call(call_index);
    }
  }
  const bool deferred = (event.has_stop_reason || event.is_trailer) && has_buffered_output();
  if (deferred) {
    writer_.renumber_from(root["sequence_number"].get_count());
    buffer_event(epilogue_.stop_events, std::string(frame.data));
    if (event.is_trailer || !format_.get_traits().has_content_in_stop_event) return;
  }

  std::vector<ResponsePart> removed_parts;
  JsonEditor editor;
  for (const ResponsePart& part : event.parts) {
    if (is_withheld(part)) {
      withhold_part(root, part);
      removed_parts.push_back(part);
    } else {
      adjust_forwarded_part(part, editor);
    }
  }
  if ((deferred || !removed_parts.empty()) && !format_.remove_parts(root, removed_parts, editor)) return;

  if (options_.wrap_up && !event.parts.empty() && event.parts.front().kind == ResponsePart::Kind::text_end) {
    writer_.renumber_from(root["sequence_number"].get_count());
    buffer_event(epilogue_.text_end_events, editor.apply(frame.data));
    return;
  }
  if (!event.parts.empty()) flush_text_end_events();
  editor.empty() ? writer_.forward_frame(frame) : writer_.write_event(editor.apply(frame.data));
}

void ResponseFilter::filter_buffered_response(const ParsedEvent& event) {
  for (const ResponsePart& part : event.parts) {
    if (is_tool_call(part)) check_tool_call(part);
    if (part.kind == ResponsePart::Kind::embedded_tool_call && is_withheld(part)) failed_ = true;
  }
  failed_ = failed_ || parse_state_.overflowed;
}

void ResponseFilter::resolve_tool_calls(std::span<const std::size_t> approved_calls, std::string_view note) {
  epilogue_.wrap_up = options_.wrap_up;
  epilogue_.calls.clear();
  for (std::size_t call_index = 0; call_index < calls_.size(); ++call_index) {
    ToolCallState& call_state = calls_[call_index];
    if (call_state.action == ToolAction::ask && std::ranges::find(approved_calls, call_index) != approved_calls.end()) {
      call_state.action = ToolAction::allow;
      release_call(call_index);
    }
    epilogue_.calls.push_back({&parse_state_.response.tool_calls[call_index], call_state.choice_index,
                               call_state.action == ToolAction::allow});
  }
  epilogue_.next_index = index_mappings_[0].next_index;
  epilogue_.client_indexes = index_mappings_[0].client_indexes;
  epilogue_.note = note.empty() || !parse_state_.has_text ? std::string(note) : fmt::format("\n\n{}", note);
}

void ResponseFilter::write_keep_alive() {
  resolve_tool_calls({}, "");
  format_.write_keep_alive(epilogue_, writer_);
}

void ResponseFilter::finalize_stream(std::span<const std::size_t> approved_calls, std::string_view note) {
  resolve_tool_calls(approved_calls, note);

  format_.write_epilogue(epilogue_, writer_);
  writer_.write_terminator();
}

std::string ResponseFilter::finalize_buffered_response(std::string_view body,
                                                       std::span<const std::size_t> approved_calls,
                                                       std::string_view note) {
  resolve_tool_calls(approved_calls, note);
  EditableJson response(body);
  ResponseParseState scratch_state(0);
  ParsedEvent event;
  format_.parse_response(response.get_root(), true, scratch_state, event);
  bool altered = options_.wrap_up;
  for (ResponsePart& part : event.parts) {
    part.index = {};
    if (is_tool_call(part) ? is_withheld(part) : part.kind == ResponsePart::Kind::thinking && altered) {
      save_orphaned_signature(part);
      response.editor.erase(part.container, part.element);
      altered = true;
    } else {
      adjust_forwarded_part(part, response.editor);
    }
  }
  format_.patch_response(response.get_root(), epilogue_, response.editor);
  return response.apply_edits();
}

void ResponseFilter::save_orphaned_signature(const ResponsePart& part) {
  if (part.signature)
    orphaned_signature_ = fmt::format("{}:{}", part.signature.get_key().get_raw(), part.signature.get_raw());
}

void ResponseFilter::write_stream_error(const Refusal& refusal) {
  flush_text_end_events();
  format_.write_stream_error({refusal.reason, "loopcurb: " + refusal.message}, epilogue_, writer_);
  writer_.write_terminator();
}

}  // namespace loopcurb::wire
