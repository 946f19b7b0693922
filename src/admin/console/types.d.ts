// The admin API fields that the console reads, and the types that its pages share.

export interface Status {
  version: string;
  proxy_url: string;
  upstreams: { name: string; provider: string; base_url: string }[];
  teams: { name: string; max_steps: number; agents: { name: string; max_steps: number }[] }[];
  max_steps: number;
  keys_required: boolean;
  calls_seen: boolean;
  ready: boolean;
  store_healthy: boolean;
  ledger_healthy: boolean;
  open_calls: number;
  open_approvals: number;
}

export interface Caller {
  team: string;
  agent: string;
}

export interface TokenCounts {
  input_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  output_tokens: number;
}

export interface ToolCall {
  tool: string;
  arguments: string;
  action: string;
  outcome: string;
  decided_by: string;
}

export interface AuditEntry extends ToolCall, Caller {
  time: string;
  user: string;
  run: string;
  step: number;
}

export interface Call extends TokenCounts {
  id: string;
  subagent: string;
  step: number;
  kind: string;
  model: string;
  outcome: string;
  reason: string;
  observed: string;
  loop: boolean;
  usd: number;
  estimated: boolean;
  unpriced: boolean;
  cache_savings_usd: number;
  cache_break: { cause: string; message: number | null; usd: number } | null;
  context: { compacted: boolean; shortened_results: number };
  lost_facts: string[];
  tool_calls: ToolCall[];
  duration_seconds: number;
}

export interface Run extends Caller {
  id: string;
  user: string;
  session: string;
  started_at: string;
  last_seen_at: string;
  steps: number;
  subagent_steps: number;
  tool_calls: number;
  tokens: number;
  usd: number;
  outcome: string;
  last_tool: string;
}

export interface RunDetail extends Run {
  max_steps: number;
  calls: Call[];
  truncated: boolean;
}

export interface Budget extends Caller {
  each: string;
  user: string;
  per: string;
  unit: "usd" | "tokens";
  limit: number;
  spent: number;
  held: number;
  exhausted: boolean;
  resets_at: string;
}

export interface Totals extends TokenCounts {
  calls: number;
  refused_calls: number;
  usd: number;
  cache_savings_usd: number;
}

export interface ReportRow extends Totals {
  name: string;
  team: string;
  begin: string | null;
  runs: number;
  median_steps: number;
  p99_steps: number;
  runs_at_ceiling: number;
}

export interface Report {
  rows: ReportRow[];
  total: Totals;
  cache_breaks: { summary: string }[];
}

export interface MaxStepsSimulation {
  max_steps: number;
  runs: number;
  runs_cut: number;
  share_cut: number;
  usd: number;
  saved_usd: number;
}

export interface Approval extends Caller {
  id: string;
  user: string;
  run: string;
  tool: string;
  arguments: string;
  created_at: string;
  expires_at: string;
}

export interface ApiResponses {
  status: Status;
  runs: { runs: Run[]; next_cursor: string | null };
  budgets: { budgets: Budget[] };
  report: Report;
  ceiling: MaxStepsSimulation;
  pauses: { pauses: Caller[] };
  approvals: { approvals: Approval[]; next_cursor: string | null };
  "tool-calls": { tool_calls: AuditEntry[]; next_cursor: string | null };
}

export type Query = Record<string, string | number>;
export type Child = Node | string | false | null | undefined | Child[];

/** The id and query parameters in the URL fragment. `set` updates the parameters and refreshes the page. */
export interface Route {
  id: string;
  get: (name: string) => string;
  set: (changes: Record<string, string>) => void;
  refresh: () => void;
}

export interface Page {
  title: string;
  /** Rendered once, so that a refresh does not interrupt typing. */
  controls?: Child;
  /** Called on every periodic refresh, unless `isStatic` is set. */
  render: (status: Status) => Promise<Child> | Child;
  isStatic?: boolean;
}
