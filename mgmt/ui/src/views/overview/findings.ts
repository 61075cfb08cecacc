// Turns the broker's numbers into sentences about what is wrong.
import { rateOf, riseOf, trendOf } from "../../api/stats";
import type { Cluster, FeatureStatus, Member, Overview, Queue } from "../../api/types";
import { count, duration, perSecond, plural } from "../../lib/format";
import { parkedHref, queueHref, refKey } from "../../lib/links";

export interface Finding {
  /** Findings of one kind are folded together when there are many. */
  kind: string;
  severity: "critical" | "warning";
  /** The object that the title starts with. */
  subject?: string;
  title: string;
  detail: string;
  href: string;
}

export const oldAge = 5 * 60_000;
const recently = 5 * 60_000;
/** Raft entries that a replica may be behind in ordinary running. */
export const toleratedLag = 1000;

export function alarmFindings({ alarms }: Overview): Finding[] {
  return (alarms ?? []).map(({ node, resource }) => ({
    kind: "alarm",
    severity: "critical",
    subject: node,
    title: `is short of ${resource === "disk" ? "disk space" : resource}`,
    detail: "Publishers are blocked on every node until the alarm clears. Consumers carry on.",
    href: "#/cluster",
  }));
}

export function clusterFindings({ nodes, shards, waiting }: Cluster): Finding[] {
  const lost = nodes.filter(({ state }) => state === "down" || state === "unreachable");
  const behind = (shards ?? []).flatMap(({ members }) => members ?? []).filter(({ online, lag }) => online && lag > toleratedLag);
  return [
    ...electionFindings(waiting),
    ...lost.map(
      ({ name, state, replicas, classic_queues }): Finding => ({
        kind: "node",
        severity: "critical",
        subject: name,
        title: `is ${state}`,
        detail: `${plural(replicas, "shard has", "shards have")} one replica fewer${classic_queues > 0 ? `, and ${plural(classic_queues, "classic queue is", "classic queues are")} unavailable` : ""}.`,
        href: "#/cluster",
      }),
    ),
    ...clockFindings(nodes),
    ...[...new Set(behind.map(({ node }) => node))].map(
      (node): Finding => ({
        kind: "lag",
        severity: "warning",
        subject: node,
        title: "is behind on replication",
        detail: "Until it catches up, losing another node would hold up its queues.",
        href: "#/cluster",
      }),
    ),
  ];
}

export function electionFindings(waiting: Cluster["waiting"]): Finding[] {
  if (!waiting) return [];
  const detail = waiting.replaceAll("`", "");
  return [{ kind: "election", severity: "critical", title: "An election waits for all members", detail, href: "#/cluster" }];
}

/** Says how a node's clock is wrong, if it is by a second or more. */
export function describeSkew({ clock_skew_ms: skew }: Member): string | undefined {
  return skew && Math.abs(skew) >= 1000 ? `${duration(Math.abs(skew))} ${skew > 0 ? "ahead" : "behind"}` : undefined;
}

function clockFindings(nodes: Member[]): Finding[] {
  return nodes.filter(describeSkew).map((node) => ({
    kind: "clock",
    severity: "warning",
    subject: node.name,
    title: `has a clock that is ${describeSkew(node)}`,
    detail: "Queues go by the majority's time. Correct it before a second clock goes wrong.",
    href: "#/cluster",
  }));
}

export function upgradeFindings({ feature_level: level, newest_feature_level: newest, nodes_behind }: FeatureStatus): Finding[] {
  if (level >= newest) return [];
  const wait = nodes_behind?.length
    ? `waits for nodes that run an older release or are unreachable: ${nodes_behind.join(", ")}`
    : "follows once every node has agreed to it";
  return [
    {
      kind: "upgrade",
      severity: "warning",
      title: "An upgrade is unfinished",
      detail: `The cluster works at feature level ${level}. Level ${newest} ${wait}.`,
      href: "#/cluster",
    },
  ];
}

export function uncountedFindings({ uncounted_queues: queues, uncounted_nodes: nodes }: Overview): Finding[] {
  const gaps = [
    queues && `They leave out the messages of ${plural(queues, "queue")} that could not be read.`,
    nodes?.length && `The clients and rates of nodes that did not answer are missing: ${nodes.join(", ")}.`,
  ].filter(Boolean);
  if (gaps.length === 0) return [];
  return [
    { kind: "uncounted", severity: "warning", title: "The totals are incomplete", detail: gaps.join(" "), href: "#/cluster" },
  ];
}

export function unroutableFindings({ message_stats: flow }: Overview): Finding[] {
  const dropped = riseOf(flow, "drop_unroutable", recently);
  if (dropped === 0) return [];
  const rate = rateOf(flow, "drop_unroutable");
  return [
    {
      kind: "unroutable",
      severity: "warning",
      title: `Unroutable messages ${rate > 0 ? "are being" : "were"} dropped`,
      detail: `${count(dropped)} in the last 5 minutes matched no binding${rate > 0 ? `, ${perSecond(rate)} now` : ""}. See who publishes them.`,
      href: "#/channels?sort=message_stats.drop_unroutable&desc=true",
    },
  ];
}

/** Why messages are not leaving, if they are not. At most one reason is given. */
export function backlogOf(queue: Queue): Pick<Finding, "kind" | "title" | "detail"> | undefined {
  const { messages_ready: ready = 0, consumers = 0, oldest_message_age_ms: age = 0, drain_time_ms: drain } = queue;
  const growth = trendOf(ready, queue.messages_ready_details);
  const waiting = plural(ready, "message is waiting", "messages are waiting");
  if (queue.type === "stream" || ready === 0) return undefined;
  if (queue.paused) return { kind: "paused", title: "is paused", detail: `${waiting} for it to be resumed.` };
  if (consumers === 0 && growth > 0) {
    return {
      kind: "unconsumed",
      title: "is growing with no consumer",
      detail: `${waiting}, and rising by ${perSecond(growth)}.`,
    };
  }
  if (age < oldAge) return undefined;
  const outlook =
    consumers === 0 ? "It has no consumer." : drain ? `It empties in about ${duration(drain)}.` : "It is not shrinking.";
  return { kind: "ageing", title: "has an ageing backlog", detail: `${waiting}, the oldest for ${duration(age)}. ${outlook}` };
}

/** A stream's parked messages are settled group by group, so the way to them leads through its groups. */
export const wayToParked = (queue: Queue) => (queue.type === "stream" ? queueHref(queue, "groups") : parkedHref(queue));

/** The queue must come with five minutes of samples of its counters. */
export function queueFindings(queue: Queue): Finding[] {
  const about = { subject: queue.name, severity: "warning", href: queueHref(queue) } as const;
  if (queue.state !== "running") {
    const detail =
      queue.state === "down" ? "No node that holds it answers." : "Too few of its replicas are up to elect a leader.";
    return [{ ...about, kind: "unavailable", severity: "critical", title: "is unavailable", detail }];
  }
  const backlog = backlogOf(queue);
  const parked = queue.messages_parked ?? 0;
  const parking = {
    kind: "parked",
    title: `has ${plural(parked, "parked message")}`,
    detail: `${parked === 1 ? "It" : "They"} could not be delivered${queue.type === "stream" ? " to a consumer group" : ""}, and will not be tried again until you redrive ${parked === 1 ? "it" : "them"}.`,
    href: wayToParked(queue),
  };
  const counted = [
    ["dead_letter", "is dead-lettering messages", "rejected, expired or over a limit, and sent to its dead-letter exchange"],
    ["drop", "is discarding messages", "rejected, expired or over a limit, and not kept anywhere"],
    ["refuse", "is full and refusing messages", "refused by its length limit"],
  ] as const;
  return [
    ...(backlog ? [{ ...about, ...backlog }] : []),
    ...(parked > 0 ? [{ ...about, ...parking }] : []),
    ...counted.flatMap(([kind, title, fate]) => {
      const rise = riseOf(queue.message_stats, kind, recently);
      const detail = `${count(rise)} in the last 5 minutes ${rise === 1 ? "was" : "were"} ${fate}.`;
      return rise > 0 ? [{ ...about, kind, title, detail }] : [];
    }),
  ];
}

export const distinct = (queues: Queue[]) => [...new Map(queues.map((queue) => [refKey(queue), queue])).values()];
