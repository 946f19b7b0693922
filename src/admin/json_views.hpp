#pragma once

#include <nlohmann/json.hpp>

#include "loopcurb/admin/api.hpp"
#include "loopcurb/policy/approvals.hpp"
#include "loopcurb/policy/control.hpp"

/// The JSON representation of each record type in the admin API.
namespace loopcurb::admin {

Json to_json(const CallRecord& call);
Json to_json(const RunSummary& run);
Json to_json(const ToolAudit& call);
Json to_json(const store::AuditEntry& entry);
Json to_json(const BudgetStatus& status);
Json to_json(const policy::Approval& approval);
Json to_json(const policy::Pause& pause);

template <class T>
Json to_json_array(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(to_json(item));
  return list;
}

template <class T>
Json page_to_json(const char* list_name, const store::Page<T>& page) {
  return {{list_name, to_json_array(page.items)},
          {"next_cursor", page.next_cursor.empty() ? Json() : Json(page.next_cursor)}};
}

}  // namespace loopcurb::admin
