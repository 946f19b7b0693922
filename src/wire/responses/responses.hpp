#pragma once

#include "format.hpp"

namespace loopcurb::wire {

/// OpenAI Responses.
class ResponsesFormat final : public Format {
 public:
  void inspect(json::Value root, Inspector& inspector) const override;
  void edit(const EditJob& job) const override;
  void read(json::Value root, bool whole, Reading& reading, Event& event) const override;

  void amend(json::Value root, const Ending& ending, Splices& splices) const override;
  void write_ending(const Ending& ending, FrameWriter& writer) const override;
  std::string answer(const Answer& answer) const override;
  void write_keep_alive(const Ending& so_far, FrameWriter& writer) const override;
  void stream_answer(const Answer& answer, FrameWriter& writer) const override;
  void write_error(const Refusal& refusal, const Ending& so_far, FrameWriter& writer) const override;
};

}  // namespace loopcurb::wire
