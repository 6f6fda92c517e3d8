// The data that `../data.rs` writes. An unmeasured figure has no key. docs/report.md explains the report's keys.

export type Span = [from: number, to: number];

export interface Process {
  pid: number;
  name: string;
  recording: number;
}

export interface Counters {
  dram_gb_per_s?: number;
  dram_share_of_peak?: number;
  cache_hit_rate?: number;
  coalescing_efficiency?: number;
  coalescing_estimated: boolean;
  occupancy?: number;
  tensor_share_of_peak?: number;
  compute_share_of_peak?: number;
  memory_share_of_peak?: number;
  bound_by?: string;
  estimated: boolean;
  limited_by: string[];
}

/** The operation or call that a mark shows. */
export interface Subject {
  kind: string;
  name: string;
  short_name?: string;
  label?: string;
  /** Whether the subject is a kernel that communicates with other ranks. */
  communicates?: boolean;
  /** The indexes of the findings that are about this operation. */
  findings?: number[];
  on_device?: boolean;
  /** For idle time, the cause's id and the label of its site. */
  cause?: string;
  site?: string;
  /** For idle time that is too short to sample, the largest causes of all such time, with their shares. */
  pooled?: [Subject, number][];
}

export interface Operation extends Subject {
  device?: string;
  variant?: { program_hash?: string; build_options?: string; global_size?: number[]; local_size?: number[] };
  launch?: { grid?: number[]; block?: number[]; registers?: number; shared_memory_bytes?: number };
  /** For a range, the number of threads that have it. */
  threads?: number;
  mixes_variants: boolean;
  on_device: boolean;
  count: number;
  timed: number;
  untimed: number;
  failed: number;
  unfinished: number;
  invalid: number;
  batches: number;
  batched: number;
  estimated: boolean;
  total_ns?: number;
  total_low_ns?: number;
  total_high_ns?: number;
  min_ns?: number;
  mean_ns?: number;
  max_ns?: number;
  stddev_ns?: number;
  p50_ns?: number;
  p95_ns?: number;
  p99_ns?: number;
  bytes?: number;
  gb_per_s?: number;
  device_ns?: number;
  page_fault_ns?: number;
  call_mean_ns?: number;
  latency_mean_ns?: number;
  first_launches?: { count: number; call_ns?: number; latency_ns?: number; total_ns?: number };
  counters?: Counters;
  profile?: [bins: number[], slices: number[][]];
}

export interface Step {
  via?: "wait_list" | "queue" | "barrier" | "device" | "same_device";
  kind: string;
  name: string;
  short_name?: string;
  thread: number;
  queue?: number;
  stream: boolean;
  state: string;
  age_ns: number;
  checked_ago_ns?: number;
}

export interface Chain {
  cause: string;
  steps: Step[];
  steps_omitted: number;
}

export interface OpenCall {
  thread: number;
  call: string;
  kernel?: string;
  short_kernel?: string;
  queue?: number;
  stream: boolean;
  open_ns: number;
  waits_for: Chain;
}

export interface Diagnosis {
  path: string;
  pid?: number;
  live: boolean;
  cause: string;
  message: string;
  open_calls: OpenCall[];
  open_calls_omitted: number;
  queues: { unfinished_commands: number; oldest_command: Chain }[];
  queues_omitted: number;
  suspect_names: { name: string; short_name?: string; count: number }[];
  suspect_names_omitted: number;
}

export interface Device {
  name: string;
  api?: string;
  vendor?: string;
  driver?: string;
  busy_ns?: number;
  busy_estimated: boolean;
  peak_memory_bytes?: number;
  clock_error_ns?: number;
  sensors?: {
    power_mean_w?: number;
    power_max_w?: number;
    energy_j?: number;
    clock_mean_mhz?: number;
    temperature_max_c?: number;
    throttled_ns?: number;
  };
}

export interface Recording {
  path: string;
  program?: string;
  script?: string;
  host?: string;
  rank?: number;
  exit_code?: number;
  signal?: number;
  processes: number;
}

export interface Transfers {
  kind: string;
  size_from_bytes?: number;
  size_below_bytes?: number;
  count: number;
  timed: number;
  bytes?: number;
  total_ns?: number;
  gb_per_s?: number;
  estimated: boolean;
}

export interface Allocated {
  segment?: string;
  count: number;
  bytes?: number;
  peak_bytes?: number;
  leaked_count?: number;
  leaked_bytes?: number;
}

export interface WallTime {
  host_ns: number;
  driver_ns: number;
  kernel_wait_ns: number;
  transfer_wait_ns: number;
  unknown_wait_ns: number;
  compilation_ns: number;
  before_first_call_ns: number;
  deferred_compilation_ns: number;
}

export interface Report {
  complete: boolean;
  window?: {
    from?: string;
    to?: string;
    range?: string;
    occurrences?: number;
    from_ns: number;
    to_ns: number;
    run_ns: number;
  };
  wall_ns?: number;
  wall_time?: WallTime;
  peak_memory_bytes?: number;
  percentiles_exact: boolean;
  overhead?: { low_ns: number; high_ns: number };
  recordings: Recording[];
  devices: Device[];
  memory?: { transfers: Transfers[]; allocations?: Allocated & { by_segment: Allocated[] } };
  errors: { call: string; code: string; count: number; detail: string; site?: Site }[];
  warnings: { id: string; message: string }[];
  steps?: {
    devices: number;
    steady_count: number;
    first_steady: number;
    median_ns: number;
    max_ns: number;
    rank?: number;
  };
  idle?: { total_ns: number; steady_ns?: number; missing?: string };
  collectives_unmatched?: string;
  diagnoses: Diagnosis[];
  diagnoses_omitted: number;
}

export interface Site {
  file?: string;
  line?: number;
  function?: string;
}

export interface Lane {
  sort: "ranges" | "calls" | "queue" | "counted" | "idle" | "steps";
  process?: Process;
  number?: number;
  /** The API's word for a queue. */
  noun: string;
  device?: string;
  activity?: "page faults" | "migrations" | "memory pools";
  shared: boolean;
}

export interface Bandwidth {
  kind: string;
  timed: number;
  mean_bytes: number;
  sizes_bytes: Span;
  gb_per_s: number;
  extremes_gb_per_s: Span;
  estimated: boolean;
}

export interface Track {
  device: string;
  title: string;
  unit: string;
  reading: boolean;
  averaged: boolean;
  values: number[][];
}

export interface Finding {
  id: string;
  text: string;
  remedy: string;
  site?: string;
  of_steps: boolean;
  /** These are the analysis's `Focus`, whose rows have `findings`. */
  causes: string[];
  at_site: boolean;
  refusals: boolean;
  of_longest: boolean;
  step?: number;
}

export interface Line {
  /** The site's label, or else the `name` of a row that is of no one site. */
  site?: string;
  name?: string;
  function?: string;
  direction?: string;
  work: { launches: number; copies: number; device_ns?: number; estimated: boolean; waits: number; wait_ns?: number };
}

export interface Rank {
  name: string;
  rank?: number;
  process?: Process;
  compute_ns?: number;
  communication_ns?: number;
  exposed_communication_ns?: number;
  wait_ns?: number;
  late_ns?: number;
  steady_late_ns?: number;
}

export interface Collective {
  name: string;
  communicator?: string;
  ranks?: number;
  launches: number;
  bytes?: number;
  total_ns?: number;
  wait_ns?: number;
  transfer_ns?: number;
  bus_gb_per_s?: number;
}

/** How much of the device some kernels use while they run. */
export interface Use {
  kernel_ns: number;
  dram_gb_per_s?: number;
  dram_share_of_peak?: number;
  tensor_share_of_peak?: number;
  compute_share_of_peak?: number;
  memory_share_of_peak?: number;
}

export interface Uses {
  rows: { name: string; direction?: string; figures: Use }[];
  count: number;
}

/** What `../answer.rs` writes. */
export interface Answer {
  run: { label: string; sentences: string[] }[];
  findings: Finding[];
  slow: { step: number; text: string }[];
  lines: { whole?: Line[]; step?: Line[] };
  stack_notes: string[];
  idle?: (Subject & { ns: number; steady_ns?: number })[];
  sources: [site: string, text: string][];
  utilisation?: { steps?: Use; sites: Uses; modules: Uses };
  ranks: { rows: Rank[]; count: number };
  collectives: { rows: Collective[]; count: number };
}

export interface Frame {
  name: string;
  path?: string;
  line?: number;
  owner: "user" | "installed" | "driver";
}

export interface Stack {
  frames: number[];
  site?: string;
  operator?: string;
  module?: string;
  backward: boolean;
  cut: boolean;
}

export interface Leaf {
  name: string;
  idle: boolean;
}

type Times = [whole: number, step: number];

/** What `../stacks.rs` writes. A stack that did not fit is null. */
export interface Stacks {
  frames: Frame[];
  stacks: (Stack | null)[];
  leaves: Leaf[];
  samples: [stack: number | null, leaf: number, own: Times, base: Times][];
  has_steps: boolean;
  /** Such as `, mean of 2 GPUs`. */
  step_remark: string;
  windowed: boolean;
  has_idle: boolean;
  estimated: boolean;
}

export interface ComparedRow {
  name: string;
  label?: string;
  cells: string[];
  verdict: string;
  remarks: string[];
  change_ns?: number;
}

export interface ComparedSection {
  title: string;
  rows: ComparedRow[];
  count: number;
}

/** What `../../diff/html.rs` writes. */
export interface Comparison {
  programs: string;
  inputs: [label: string, text: string][];
  result: string;
  regressions?: number;
  warnings: string[];
  headings: string[];
  sections: ComparedSection[];
  footnote: string;
}

export interface Page {
  version: string;
  command: string;
  report: Report;
  answer: Answer;
  omitted: { errors: number; warnings: number; recordings: number };
  shared_segment: string;
  size_words: [global: string, local: string];
  operation_count: number;
  totals: { kind: string; on_device: boolean; count: number; total_ns?: number; estimated: boolean }[];
  limits: Record<string, string>;
  span_ns: Span;
  reach_ns: Span;
  gaps_ns: Span[];
  lanes: Lane[];
  states: string[];
  calls: string[];
  others: Subject[];
  causes: Subject[];
  rank_clocks: "same" | "aligned" | "may_differ";
  first_step?: number;
  typical_step?: number;
  bandwidths: Bandwidth[];
  held: [ns: number, bytes: number][];
  held_until_ns?: number;
  tracks: Track[];
}

export interface Data {
  page: Page;
  forms: [fixed: Record<string, unknown>, keys: string[]][];
  rows: [form: number, ...values: unknown[]][];
  grain_ns: number | null;
  marks: { strips: [lane: number, marks: number][]; shapes: number; planes: number[]; packed: string };
}
