#include "loopcurb/policy/approvals.hpp"

#include <algorithm>
#include <array>

#include "tool_arguments.hpp"

namespace loopcurb::policy {
namespace {

constexpr std::size_t kMaxDisplayArgumentBytes = std::size_t{256} << 10U;

/// The index is bounded in bytes. Counting each entry as at least this size also bounds the number of entries.
constexpr std::int64_t kMinEntryBytes = std::int64_t{16} << 10U;
constexpr std::int64_t kMaxIndexBytes = 4096 * kMinEntryBytes;
constexpr std::int64_t kMaxTeamIndexBytes = 512 * kMinEntryBytes;
/// The per-team quota while the index is more than half full.
constexpr std::int64_t kMaxContendedTeamIndexBytes = 32 * kMinEntryBytes;

enum class ApprovalStage : std::uint8_t { open, approved, denied, used };

struct ApprovalRecord {
  Approval approval{};
  std::string subject{};
  ApprovalStage stage = ApprovalStage::open;
  std::string decided_by{};

  static void visit_fields(auto& r, auto&& visit) { visit(r.approval, r.subject, r.stage, r.decided_by); }
};

/// Refers to a durable record: an open approval, or one that is approved and not yet consumed.
struct ApprovalIndexEntry {
  std::string id{};
  Fingerprint team = 0;
  Time expires_at{};
  std::int64_t accounted_bytes = 0;
  bool open = true;

  static void visit_fields(auto& e, auto&& visit) { visit(e.id, e.team, e.expires_at, e.accounted_bytes, e.open); }
};

using ApprovalIndex = std::vector<ApprovalIndexEntry>;

Key make_approval_index_key() { return make_key("approval inbox", "", ""); }
Key make_approval_key(std::string_view id) { return make_key("approval", "", id); }
Key make_subject_key(std::string_view team, std::string_view subject) {
  return make_key("approval subject", team, subject);
}

ApprovalIndex load_approval_index(Transaction& tx, Time now) {
  ApprovalIndex index = tx.load<ApprovalIndex>(make_approval_index_key()).value_or(ApprovalIndex{});
  std::erase_if(index, [now](const ApprovalIndexEntry& entry) { return entry.expires_at <= now; });
  return index;
}

void save_approval_index(Transaction& tx, const ApprovalIndex& index, Time now) {
  if (index.empty()) {
    tx.erase(make_approval_index_key());
    return;
  }
  const Time latest_expiry = std::ranges::max_element(index, {}, &ApprovalIndexEntry::expires_at)->expires_at;
  tx.save(make_approval_index_key(), index, latest_expiry - now, Retention::durable);
}

bool has_index_capacity(const ApprovalIndex& index, const ApprovalIndexEntry& new_entry) {
  std::int64_t total_bytes = new_entry.accounted_bytes;
  std::int64_t team_bytes = new_entry.accounted_bytes;
  for (const ApprovalIndexEntry& entry : index) {
    total_bytes += entry.accounted_bytes;
    if (entry.team == new_entry.team) team_bytes += entry.accounted_bytes;
  }
  return total_bytes <= kMaxIndexBytes &&
         team_bytes <= (total_bytes <= kMaxIndexBytes / 2 ? kMaxTeamIndexBytes : kMaxContendedTeamIndexBytes);
}

/// Identifies the calls that an approval authorises. The digest is cryptographic, since a model chooses the arguments.
std::string compute_approval_subject(const Approval& draft, const ToolCall& call) {
  const std::string& run = draft.run.empty() ? draft.id : draft.run;
  const std::array<std::string, 8> parts{draft.team,
                                         draft.agent,
                                         draft.user,
                                         draft.session,
                                         draft.session.empty() ? run : "",
                                         call.group,
                                         call.name,
                                         canonicalize_arguments(call)};
  // The digest is stored. Its input is the part count, followed by each part with its length.
  std::string encoded(1, static_cast<char>(parts.size()));
  for (const std::string& part : parts) encoded += encode(part);
  return compute_sha256_hex(encoded);
}

std::optional<ApprovalRecord> load_approval(Transaction& tx, std::string_view id, Time now) {
  auto record = tx.load<ApprovalRecord>(make_approval_key(id));
  if (record && (record->approval.id != id || record->approval.expires_at <= now)) record.reset();
  return record;
}

/// Moves `record` to `stage`. Only an approved, unconsumed record stays durable; the others are kept for late pollers.
void set_approval_stage(Transaction& tx, ApprovalRecord record, ApprovalStage stage, Time now) {
  const Approval& approval = record.approval;
  const bool is_usable = stage == ApprovalStage::approved;
  record.stage = stage;
  record.approval.arguments.clear();
  tx.save(make_approval_key(approval.id), record, approval.expires_at - now,
          is_usable ? Retention::durable : Retention::evictable);
  if (!is_usable) tx.erase(make_subject_key(approval.team, record.subject));

  ApprovalIndex index = load_approval_index(tx, now);
  const auto entry = std::ranges::find(index, approval.id, &ApprovalIndexEntry::id);
  if (entry == index.end()) return;
  entry->open = false;
  if (!is_usable) index.erase(entry);
  save_approval_index(tx, index, now);
}

ApprovalStatus consume_approval_status(Transaction& tx, const ApprovalRecord& record, Time now) {
  using enum ApprovalStatus::State;
  switch (record.stage) {
    case ApprovalStage::open: return {pending, record.approval.id};
    case ApprovalStage::denied: return {denied, record.approval.id, record.decided_by};
    case ApprovalStage::approved:
      set_approval_stage(tx, record, ApprovalStage::used, now);
      return {approved, record.approval.id, record.decided_by};
    case ApprovalStage::used: break;
  }
  return {unavailable};
}

ApprovalStatus create_approval(Transaction& tx, const ApprovalRecord& record) {
  const Approval& approval = record.approval;
  const ApprovalIndexEntry entry{.id = approval.id,
                                 .team = compute_fingerprint(approval.team),
                                 .expires_at = approval.expires_at,
                                 .accounted_bytes = std::max<std::int64_t>(std::ssize(encode(record)), kMinEntryBytes)};
  ApprovalIndex index = load_approval_index(tx, approval.created_at);
  if (!has_index_capacity(index, entry)) return {ApprovalStatus::State::unavailable};

  const Duration lifetime = approval.expires_at - approval.created_at;
  index.push_back(entry);
  save_approval_index(tx, index, approval.created_at);
  tx.save(make_approval_key(approval.id), record, lifetime, Retention::durable);
  tx.put(make_subject_key(approval.team, record.subject), approval.id, lifetime, Retention::durable);
  return {.state = ApprovalStatus::State::pending, .id = approval.id, .created = true};
}

}  // namespace

std::string format_display_arguments(const ToolCall& call) {
  return mask_credentials(call.arguments, kMaxDisplayArgumentBytes);
}

ApprovalStatus request_approval(Transaction& tx, Approval draft, const ToolCall& call, const ApprovalPolicy& policy) {
  if (call.oversized || call.arguments.size() > kMaxDisplayArgumentBytes) return {ApprovalStatus::State::unavailable};

  const Time now = draft.created_at;
  std::string subject = compute_approval_subject(draft, call);
  if (const std::string existing_id(tx.get(make_subject_key(draft.team, subject))); !existing_id.empty()) {
    const auto record = load_approval(tx, existing_id, now);
    if (record && record->subject == subject) return consume_approval_status(tx, *record, now);
  }

  draft.tool = call.group.empty() ? call.name : call.group + '.' + call.name;
  draft.arguments = format_display_arguments(call);
  draft.expires_at = now + policy.expires;
  return create_approval(tx, {.approval = std::move(draft), .subject = std::move(subject)});
}

ApprovalStatus poll_approval(Transaction& tx, std::string_view id, Time now) {
  const auto record = load_approval(tx, id, now);
  return record ? consume_approval_status(tx, *record, now) : ApprovalStatus{ApprovalStatus::State::unavailable};
}

DecideResult decide_approval(Transaction& tx, std::string_view id, bool approve, std::string_view decided_by,
                             Time now) {
  auto record = load_approval(tx, id, now);
  if (!record) return DecideResult::not_found;
  if (record->stage != ApprovalStage::open) return DecideResult::already_decided;
  record->decided_by = decided_by;
  set_approval_stage(tx, std::move(*record), approve ? ApprovalStage::approved : ApprovalStage::denied, now);
  return DecideResult::decided;
}

std::vector<Approval> list_open_approvals(Transaction& tx, Time now) {
  const ApprovalIndex index = load_approval_index(tx, now);
  std::vector<Approval> approvals;
  for (const ApprovalIndexEntry& entry : index) {
    if (!entry.open) continue;
    if (auto record = load_approval(tx, entry.id, now)) approvals.push_back(std::move(record->approval));
  }
  std::ranges::reverse(approvals);
  return approvals;
}

std::int64_t count_open_approvals(Transaction& tx, Time now) {
  return std::ranges::count_if(load_approval_index(tx, now), &ApprovalIndexEntry::open);
}

}  // namespace loopcurb::policy
