// What the gateway answers (see /openapi.json), and the shapes that the console's modules share.

type Verdict = "true_positive" | "false_positive" | "benign" | "needs_review";
type Source = "model" | "failure" | "analyst";

interface Me {
  name: string;
  roles: string[];
  tenant: string | null;
  version: string;
  cluster: boolean;
}

interface Queue {
  name: string;
  model: string;
  priority: number;
  state: string;
  waiting: number;
  waiting_is_estimate: boolean;
  oldest_wait_seconds: number | null;
  in_flight: number;
  valve: number;
  replicas: number;
  rate_per_minute: number;
  drain_seconds: number | null;
  growing: boolean;
  limited_by: string | null;
  explanation: string;
  paused: boolean;
  hold: { by: string; reason: string; until: string | null } | null;
  managed_by: string | null;
  highest_priority: boolean;
}

interface HistoryPoint {
  at: string;
  waiting: number;
  replicas: number;
  rate_per_minute: number;
  throttled_per_minute: number;
}

interface QueueHistory {
  step_seconds: number;
  queues: { name: string; points: HistoryPoint[] }[];
}

interface QuotaUse {
  queue: string;
  in_flight: number;
  requests_per_minute: number;
  tokens_per_minute: number;
}

interface Model {
  name: string;
  model: string;
  limits: Record<"concurrency" | "requests_per_minute" | "tokens_per_minute" | "tokens_per_day", number | null>;
  learned_concurrency: number | null;
  tokens_today: number;
  outage: string | null;
  queues: QuotaUse[];
}

interface Batch {
  id: number;
  queue: string;
  worker: string;
  started_at: string;
  finished_at: string | null;
  started: number;
  succeeded: number;
  failed: number;
}

interface Tenant {
  name: string;
  held: boolean;
  held_incidents: number;
  capped: boolean;
  waiting: number;
  queues: { queue: string; waiting: number }[];
}

interface ConnectPreview {
  warning: string | null;
  incidents: number;
  tokens: number;
  hours: number | null;
  call_seconds_measured: boolean;
}

interface Incident {
  id: number;
  external_id: string | null;
  group_key: string | null;
  tenant: string;
  queue: string;
  title: string;
  severity: string;
  state: string;
  alert_count: number;
  created_at: string;
  verdict: Verdict | null;
  confidence: string | null;
  source: Source | null;
  rationale: string | null;
  simulated: boolean;
}

interface Alert {
  id: string;
  format: string;
  event_time: string;
  severity: string;
  rule: string;
  title: string;
  original: unknown;
}

interface VerdictRecord {
  id: number;
  verdict: Verdict;
  confidence: string | null;
  rationale: string;
  source: Source;
  model: string | null;
  model_version: string | null;
  prompt_version: string | null;
  next_step: string | null;
  reviewer: string | null;
  simulated: boolean;
  current: boolean;
  decided_at: string;
  prompt: string | null;
  reply: string | null;
  omitted: string | null;
  reason: string | null;
  input_tokens: number | null;
  output_tokens: number | null;
}

interface Attempt {
  at: string;
  outcome: string;
  message: string | null;
  seconds: number | null;
}

interface IncidentDetail extends Incident {
  follows: number | null;
  alerts: Alert[];
  verdicts: VerdictRecord[];
  attempts: Attempt[];
}

interface RuleAgreement {
  rule: string;
  reviewed: number;
  agreed: number;
  missed: number;
  simulated: number;
}

interface Action {
  id: number;
  at: string;
  actor: string;
  action: string;
  target: string;
  tenant: string | null;
  detail: string;
}

interface RejectedRecord {
  id: number;
  tenant: string | null;
  source: string;
  line: number;
  reason: string;
  text: string;
  rejected_at: string;
}

/** Each path that the console reads, below /v1, and its reply. */
interface Replies {
  me: Me;
  queues: { queues: Queue[] };
  history: QueueHistory;
  models: { models: Model[] };
  batches: { batches: Batch[] };
  tenants: { tenants: Tenant[] };
  "tenants/preview": ConnectPreview;
  incidents: { incidents: Incident[]; next_cursor: string | null };
  [incident: `incidents/${number}`]: IncidentDetail;
  agreement: { rules: RuleAgreement[] };
  rejected: { rejected: RejectedRecord[]; next_cursor: string | null };
  actions: { actions: Action[]; next_cursor: string | null };
}

type Query = Record<string, string | number | null | undefined>;
type Child = Node | string | false | null | undefined | Child[];
type Props = Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>;

/** The latest reply from one path. After a failure, `data` keeps the last good one. */
interface Live<T> {
  data?: T;
  error?: string;
  loadedAt?: number;
  refresh(): Promise<void>;
}

/** A value, or one that depends on the last reply. */
type Setting<P extends keyof Replies, T> = T | ((last?: Replies[P]) => T);

interface PageContext {
  me: Me;
  path: string;
  query: Record<string, string>;
  watch<P extends keyof Replies>(path: P, query: Setting<P, Query>, seconds: Setting<P, number>): Live<Replies[P]>;
  redraw(): void;
  refresh(): Promise<void>;
}

/** Starts what the page watches and returns the function that draws it. */
type Page = (context: PageContext) => () => Child;

interface JSON {
  rawJSON(text: string): unknown;
}
