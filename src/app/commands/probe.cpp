#include <fmt/format.h>

#include "commands/output.hpp"
#include "files.hpp"
#include "loopcurb/policy/session_state.hpp"
#include "loopcurb/wire/context.hpp"

namespace loopcurb::app::commands {
namespace {

constexpr auto kProbeColumns = std::to_array<Column>({{"REQUEST", "file"},
                                                      {"KEPT", "kept", Column::Kind::count},
                                                      {"SCORE", "score", Column::Kind::percentage},
                                                      {"LOST", "lost_names"}});

Result<std::vector<policy::Fact>> read_facts(const std::filesystem::path& file) {
  const auto text = read_file(file);
  if (!text) return std::unexpected(text.error());
  auto facts = policy::parse_facts(*text, get_system_time());
  if (!facts) return std::unexpected(fmt::format("{}: {}", file.string(), facts.error()));
  if (facts->empty()) return std::unexpected(file.string() + " contains no facts.");
  return facts;
}

Result<Json> probe_request(const std::string& file, const std::vector<policy::Fact>& facts) {
  const auto body = read_file(file);
  if (!body) return std::unexpected(body.error());
  const auto context = wire::extract_context_text(*body);
  if (!context) return std::unexpected(fmt::format("{}: {}", file, context.error()));
  const std::vector<std::string> lost_facts = policy::find_lost_facts(facts, *context);
  const std::size_t kept_count = facts.size() - lost_facts.size();
  return Json{{"file", file},
              {"kept", kept_count},
              {"score", static_cast<double>(kept_count) / static_cast<double>(facts.size())},
              {"lost", lost_facts}};
}

void print_probe_table(Json result) {
  for (Json& request : result["requests"]) {
    request["lost_names"] = fmt::to_string(fmt::join(request["lost"].get<std::vector<std::string>>(), ", "));
  }
  print_table(kProbeColumns, result["requests"]);
  print_paragraph({fmt::format("{}: the lowest score is {:.2f} over {}, and the threshold is {}.",
                               result["passed"] ? "Passed" : "Failed", result["score"].get<double>(),
                               format_count(result["facts"], "fact"), result["threshold"].get<double>())});
}

}  // namespace

Result<int> run_probe_command(const CommandOptions& options) {
  const auto facts = read_facts(options.state_file);
  if (!facts) return std::unexpected(facts.error());
  Json requests = Json::array();
  double score = 1;
  for (const std::string& file : options.request_files) {
    auto request = probe_request(file, *facts);
    if (!request) return std::unexpected(request.error());
    score = std::min(score, request->at("score").get<double>());
    requests.push_back(std::move(*request));
  }

  const bool passed = score >= options.threshold;
  const Json result{{"score", score},
                    {"threshold", options.threshold},
                    {"passed", passed},
                    {"facts", facts->size()},
                    {"requests", requests}};
  switch (options.format) {
    case OutputFormat::table: print_probe_table(result); break;
    case OutputFormat::json: print_json(result); break;
    case OutputFormat::csv: print_csv("file kept score lost", requests); break;
  }
  return passed ? 0 : 1;
}

}  // namespace loopcurb::app::commands
