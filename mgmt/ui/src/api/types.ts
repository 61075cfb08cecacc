// What the HTTP API returns, as far as the UI reads it. /api/openapi.json has the rest.

export type Table = Record<string, unknown>;

export interface Ref {
  vhost: string;
  name: string;
}

export interface Paged<T> {
  items: T[];
  filtered_count: number;
  total_count: number;
  page_count: number;
}

export interface Details {
  rate: number;
  /** Newest first. */
  samples?: { sample: number; timestamp: number }[];
}

type Measured<Name extends string> = { [K in Name]?: number } & { [K in Name as `${K}_details`]?: Details };

export type Counter =
  | "publish"
  | "publish_in"
  | "publish_out"
  | "confirm"
  | "deliver_get"
  | "ack"
  | "redeliver"
  | "dead_letter"
  | "drop"
  | "refuse"
  | "duplicate"
  | "drop_unroutable"
  | "return_unroutable";
export type Flow = Measured<Counter>;
export type Depth = Measured<"messages" | "messages_ready" | "messages_unacknowledged">;

export interface Identity {
  name: string;
  tags: string[];
  csrf_token?: string;
}

export interface Listener {
  node: string;
  protocol: string;
  ip_address: string;
  port: number;
}

/** What a sum over the cluster leaves out. Both are absent while it is whole. */
export interface Uncounted {
  uncounted_queues?: number;
  uncounted_nodes?: string[];
}

export interface FeatureStatus {
  feature_level: number;
  /** The highest that the answering node supports. */
  newest_feature_level: number;
  /** These keep the cluster below it: each runs an older release or is unreachable. */
  nodes_behind: string[] | null;
}

export interface Overview extends Uncounted, FeatureStatus {
  node: string;
  cluster_name: string;
  warren_version: string;
  object_totals: Record<"connections" | "channels" | "consumers" | "exchanges" | "queues", number>;
  queue_totals: Depth;
  message_stats: Flow;
  listeners: Listener[];
  alarms: { node: string; resource: string }[] | null;
}

export type QueueType = "classic" | "quorum" | "stream";

/** The counts are absent while a queue is down. */
export interface Queue extends Ref, Depth {
  type: QueueType;
  state: "running" | "minority" | "down";
  durable: boolean;
  auto_delete: boolean;
  exclusive: boolean;
  paused: boolean;
  arguments: Table;
  policy?: string;
  operator_policy?: string;
  effective_policy_definition: Table;
  node: string;
  leader?: string;
  members?: string[];
  online?: string[];
  consumers?: number;
  messages_delayed?: number;
  messages_dlx?: number;
  /** A queue has these in no other count. A stream has them among its messages, and sums them over its groups. */
  messages_parked?: number;
  deduplication_keys?: number;
  message_bytes_ready?: number;
  oldest_message_age_ms?: number;
  drain_time_ms?: number | null;
  message_stats?: Flow;
}

export interface QueueDetail extends Queue {
  consumer_details: Consumer[];
  effective_settings: { key: string; value: unknown; source: "argument" | "policy" | "operator_policy" | "default" }[];
}

export interface StreamGroup {
  name: string;
  offset: number;
  lag: number;
  lag_seconds: number;
  messages_parked: number;
  messages_unacknowledged: number;
  consumers: number;
}

export interface Exchange extends Ref {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  internal: boolean;
  arguments: Table;
  policy?: string;
  alternate_exchange?: string;
  message_stats?: Flow;
}

export interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
  properties_key: string;
}

export interface Peer {
  name: string;
  user_provided_name?: string;
  peer_host: string;
  peer_port: number;
}

export interface Connection extends Peer, Measured<"recv_oct" | "send_oct"> {
  vhost: string;
  user: string;
  node: string;
  state: string;
  slowed_by_memory?: boolean;
  protocol: string;
  ssl: boolean;
  ssl_protocol: string;
  ssl_cipher: string;
  peer_cert_subject: string;
  auth_mechanism: string;
  client_properties: Table;
  connected_at: number;
  timeout: number;
  frame_max: number;
  channels: number;
}

export interface Channel {
  name: string;
  number: number;
  vhost: string;
  user: string;
  node: string;
  state: string;
  connection_details: Peer;
  confirm: boolean;
  transactional: boolean;
  prefetch_count: number;
  global_prefetch_count: number;
  consumer_count: number;
  messages_unacknowledged: number;
  messages_unconfirmed: number;
  message_stats?: Flow;
  consumer_details: Consumer[] | null;
}

export interface Consumer {
  consumer_tag: string;
  queue: Ref;
  ack_required: boolean;
  exclusive: boolean;
  prefetch_count: number;
  messages_unacknowledged: number;
  activity_status: "up" | "single_active" | "waiting";
  channel_details: Peer & { connection_name: string; number: number; user: string };
}

/** All but the first two fields are absent unless the node is running. */
export interface BrokerNode {
  name: string;
  running: boolean;
  warren_version?: string;
  uptime?: number;
  processors?: number;
  sockets_used?: number;
  mem_used?: number;
  mem_limit?: number;
  mem_alarm?: boolean;
  disk_free?: number;
  disk_free_limit?: number;
  disk_free_alarm?: boolean;
  fd_used?: number;
  fd_total?: number;
  mem_budget?: number;
  mem_budget_uses?: { kind: string; used: number; limit: number }[];
  connections_slowed?: number;
  sockets_total?: number;
  sockets_refused?: number;
  listeners?: Listener[];
}

export interface Member {
  name: string;
  address: string;
  state: "running" | "awaited" | "unreachable" | "down" | "drained" | "leaving";
  replicas: number;
  leads: number;
  classic_queues: number;
  /** It is 0 while the node is unreachable. */
  supported_feature_level: number;
  /** How far its clock is ahead of the majority's. It is missing while the node does not tell. */
  clock_skew_ms?: number | null;
}

export interface RaftGroup {
  name: string;
  leader: string;
  term: number;
  queues: number;
  members: { node: string; role: string; online: boolean; lag: number }[] | null;
}

export interface Cluster extends FeatureStatus {
  nodes: Member[];
  topology: RaftGroup;
  shards: RaftGroup[] | null;
  /** Whom elections wait for because of stale replicas, and what to do about it. */
  waiting?: string;
}

export interface User {
  name: string;
  tags: string[];
}

export interface VHost extends Depth, Uncounted {
  name: string;
  description: string;
  tags: string[] | null;
  default_queue_type: string;
  protected_from_deletion: boolean;
}

export interface Permission {
  user: string;
  vhost: string;
  configure: string;
  write: string;
  read: string;
}

export interface TopicPermission extends Omit<Permission, "configure"> {
  exchange: string;
}

export interface Policy extends Ref {
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Table;
}

export interface Loss extends Ref {
  messages: number;
  deduplication_keys: boolean;
  at: number;
}

export interface DamageStatus {
  losses: Loss[];
  waiting: { node: string; shard: string; blocks: number; stalled?: string }[];
}
