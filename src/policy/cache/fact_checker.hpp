#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loopcurb/policy/admission_types.hpp"
#include "loopcurb/policy/session_state.hpp"

namespace loopcurb::policy {

/// The result of a step's fact search, so that the next step searches only its new messages.
struct ProbeSearch {
  Fingerprint facts_fingerprint = 0;
  std::int64_t message_count = 0;
  Fingerprint prompt_fingerprint = 0;
  std::vector<std::string> missing_names{};

  static void visit_fields(auto& s, auto&& visit) {
    visit(s.facts_fingerprint, s.message_count, s.prompt_fingerprint, s.missing_names);
  }
};

/// Searches a call's context for the session's facts, and restores lost ones under `on_lost_state: restore`.
class FactChecker {
 public:
  /// Only reads from `tx`; `save` writes. `should_probe` is true for steps of the main agent. Every call of the session
  /// gets the messages that were injected earlier, because its cached prefix and its thinking blocks depend on them.
  FactChecker(Transaction& tx, const AdmissionRequest& request, bool should_probe, Time now);

  const std::vector<std::string>& get_lost_facts() const { return lost_names_; }
  const std::vector<std::string>& get_newly_lost_facts() const { return newly_lost_names_; }
  const std::vector<InjectedMessage>& get_injected_messages() const { return injected_messages_; }

  void save(Transaction& tx) const;

  struct Restoration {
    std::int64_t after_index = 0;
    Fingerprint history_fingerprint = 0;  // of the messages up to and including `after_index`
    std::string text{};

    static void visit_fields(auto& r, auto&& visit) { visit(r.after_index, r.history_fingerprint, r.text); }
  };

  struct StoredState {
    std::vector<Restoration> restorations{};
    std::vector<std::string> lost_names{};

    static void visit_fields(auto& m, auto&& visit) { visit(m.restorations, m.lost_names); }
  };

 private:
  const AdmissionRequest& request_;
  std::optional<ProbeSearch> search_;
  StoredState state_;
  bool is_dirty_ = false;
  std::vector<std::string> lost_names_;
  std::vector<std::string> newly_lost_names_;
  std::vector<InjectedMessage> injected_messages_;
};

}  // namespace loopcurb::policy
