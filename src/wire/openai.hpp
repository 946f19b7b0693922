#pragma once

#include <string_view>

#include "format.hpp"

/// Code shared by OpenAI's formats.
namespace loopcurb::wire::openai {

Role parse_role(json::Value role);

/// Reads the model, user, service tier, cache settings and output format from the request `root`.
void inspect_common_fields(json::Value root, json::Value output_format, RequestInfoBuilder& builder);

/// Reads message `content`: a string, or content parts in the Chat or Responses format.
void inspect_content(json::Value content, bool from_user, RequestInfoBuilder& builder);

/// Adds `prompt_cache_key`, and a cache breakpoint after the system prompt, whose text parts have the type `part_type`.
void add_cache_hints(const EditContext& context, std::string_view part_type);

void request_stream_usage(const EditContext& context);

/// Parses a Chat or Responses `usage` object; they differ only in the names of the input and output fields.
void parse_usage(json::Value usage, ResponseInfo& response);

}  // namespace loopcurb::wire::openai
