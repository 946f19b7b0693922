#include "loopcurb/wire/response_processor.hpp"

#include "format.hpp"
#include "response_filter.hpp"
#include "stream/any_stream_codec.hpp"
#include "stream/frame_reader.hpp"

namespace loopcurb::wire {
namespace {

constexpr std::size_t kMaxEventBytes = std::size_t{64} << 20U;
constexpr std::size_t kMaxEvaluatedArgumentBytes = std::size_t{1} << 20U;
constexpr std::size_t kMaxAuditedArgumentBytes = std::size_t{16} << 10U;

/// Shared by all responses on a thread, so that an open stream does not retain its own JSON index.
struct Workspace {
  json::Document document;
  ParsedEvent event;

  static Workspace& acquire_cleared() {
    thread_local Workspace workspace;
    std::vector<ResponsePart> parts = std::move(workspace.event.parts);
    parts.clear();
    workspace.event = {.parts = std::move(parts)};
    return workspace;
  }
};

}  // namespace

Framing detect_framing(const Endpoint& endpoint, bool stream_requested, std::string_view content_type) {
  if (content_type.starts_with("text/event-stream")) return Framing::sse;
  if (endpoint.stream_framing != Framing::sse) return endpoint.stream_framing;
  return stream_requested && !content_type.contains("json") ? Framing::sse : Framing::buffered;
}

class ResponseProcessor::State {
 public:
  explicit State(const ResponseOptions& response_options)
      : options(response_options),
        format(get_format(options.api)),
        parse_state(options.tool_filter != nullptr ? kMaxEvaluatedArgumentBytes : kMaxAuditedArgumentBytes),
        codec(options.framing, format.get_traits()),
        reader(codec.get()),
        writer(codec.get(), format.get_traits()) {
    if (options.tool_filter != nullptr) filter.emplace(options, parse_state, writer);
  }

  /// Returns an absent value if `json` is invalid, which is fatal for a filtered response.
  json::Value parse_json(std::string_view json, bool is_buffered, Workspace& workspace) {
    const json::Value root = workspace.document.parse(json).value_or(json::Value());
    if (root) format.parse_response(root, is_buffered, parse_state, workspace.event);
    if (filter && (!root || !workspace.document.get_ambiguous_key().empty())) has_parse_error = true;
    return root;
  }

  void process_frame(const Frame& frame) {
    if (frame.data.empty()) {
      // If output is withheld, the filter writes the terminator after it.
      if (!(frame.is_terminator && filter && filter->has_buffered_output())) writer.forward_frame(frame);
      return;
    }
    Workspace& workspace = Workspace::acquire_cleared();
    ParsedEvent& event = workspace.event;
    json::Value root;
    if (frame.data.starts_with("[DONE]")) {
      event.is_trailer = event.is_last = true;
      parse_state.response.complete |= format.get_traits().is_complete_at_done_event;
    } else {
      root = parse_json(frame.data, false, workspace);
    }
    finished = finished || event.is_last;
    if (!has_parse_error && !(event.is_usage_only && options.hide_usage)) {
      filter ? filter->filter_event(frame, root, event) : writer.write_raw(frame);
    }
    workspace.document.shrink();
  }

  bool has_failed() const { return has_parse_error || (filter && filter->has_failed()); }

  ResponseOptions options;
  const Format& format;
  ResponseParseState parse_state;
  AnyStreamCodec codec;
  FrameReader reader;
  FrameWriter writer;
  std::optional<ResponseFilter> filter;
  std::string_view buffered_body;
  bool finished = false;
  bool has_parse_error = false;
};

ResponseProcessor::ResponseProcessor(const ResponseOptions& options) : state_(std::make_unique<State>(options)) {}
ResponseProcessor::~ResponseProcessor() = default;

void ResponseProcessor::process_chunk(std::string_view chunk, std::string& out) {
  if (state_->has_failed()) return;
  state_->writer.set_output(out);
  state_->reader.push(chunk);
  while (const auto frame = state_->reader.read_frame()) {
    state_->process_frame(*frame);
    if (state_->has_failed()) return;
  }
  state_->has_parse_error = state_->reader.get_buffered_bytes() > kMaxEventBytes;
}

void ResponseProcessor::end_stream(std::string& out) {
  state_->writer.set_output(out);
  while (const auto frame = state_->has_failed() ? std::nullopt : state_->reader.read_final_frame())
    state_->process_frame(*frame);
  state_->finished = true;
}

void ResponseProcessor::process_buffered_body(std::string_view body) {
  Workspace& workspace = Workspace::acquire_cleared();
  state_->buffered_body = body;
  state_->parse_json(body, true, workspace);
  if (state_->filter) state_->filter->filter_buffered_response(workspace.event);
  workspace.document.shrink();
  state_->finished = true;
}

const ResponseInfo& ResponseProcessor::get_response_info() const { return state_->parse_state.response; }
bool ResponseProcessor::is_finished() const { return state_->finished; }
bool ResponseProcessor::has_parse_error() const { return state_->has_failed(); }

ToolAction ResponseProcessor::get_action(std::size_t call_index) const {
  return state_->filter ? state_->filter->get_action(call_index) : ToolAction::allow;
}

bool ResponseProcessor::has_buffered_output() const { return state_->filter && state_->filter->has_buffered_output(); }

void ResponseProcessor::write_idle_keep_alive(std::string& out) { state_->codec.get().write_keep_alive(out); }

void ResponseProcessor::write_keep_alive(std::string& out) {
  state_->writer.set_output(out);
  state_->filter->write_keep_alive();
}

void ResponseProcessor::finalize_response(std::span<const std::size_t> approved_calls, std::string_view note,
                                          std::string& out) {
  state_->writer.set_output(out);
  if (state_->options.framing == Framing::buffered) {
    out += state_->filter->finalize_buffered_response(state_->buffered_body, approved_calls, note);
  } else {
    state_->filter->finalize_stream(approved_calls, note);
  }
}

void ResponseProcessor::write_stream_error(const Refusal& refusal, std::string& out) {
  state_->writer.set_output(out);
  state_->filter->write_stream_error(refusal);
}

}  // namespace loopcurb::wire
