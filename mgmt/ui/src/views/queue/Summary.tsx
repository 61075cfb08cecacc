import { rateOf } from "../../api/stats";
import type { QueueDetail } from "../../api/types";
import { Activity } from "../../components/Activity";
import { Card, Facts, Stat, Stats } from "../../components/Page";
import { Notice } from "../../components/States";
import { Badge } from "../../components/Text";
import { bytes, count, duration, perSecond, plural, unknown } from "../../lib/format";
import { mapHref } from "../../lib/links";
import { oldAge, queueFindings } from "../overview/findings";
import { EffectiveSettings } from "./EffectiveSettings";

function outlook({ messages, messages_ready, drain_time_ms: drain, type }: QueueDetail): string | undefined {
  if (type === "stream" || messages === undefined) return undefined;
  if (messages_ready === 0) return "Nothing is ready";
  return drain ? `Empties in about ${duration(drain)}` : "Not shrinking";
}

function Totals({ queue }: { queue: QueueDetail }) {
  const { oldest_message_age_ms: age = 0, messages_delayed: delayed, messages_dlx: forwarding, message_stats: flow } = queue;
  const stream = queue.type === "stream";
  const waiting = [
    bytes(queue.message_bytes_ready),
    delayed && `${count(delayed)} delayed`,
    forwarding && `${count(forwarding)} being dead-lettered`,
  ];
  return (
    <Stats>
      <Stat label={stream ? "Stored" : "Ready"} value={count(queue.messages_ready)} note={waiting.filter(Boolean).join(" · ")} />
      <Stat
        label="Unacknowledged"
        value={count(queue.messages_unacknowledged)}
        note={queue.consumers !== undefined && plural(queue.consumers, "consumer")}
      />
      <Stat
        label="Parked"
        value={count(queue.messages_parked)}
        note={stream ? "By its groups" : "In no other count"}
        tone={queue.messages_parked ? "warning" : undefined}
      />
      <Stat
        label="Oldest message"
        value={age ? duration(age) : unknown}
        note={outlook(queue)}
        tone={!stream && age >= oldAge ? "warning" : undefined}
      />
      <Stat label="In" value={perSecond(rateOf(flow, "publish"))} note={`${count(flow?.publish ?? 0)} so far`} />
      <Stat label="Out" value={perSecond(rateOf(flow, "deliver_get"))} note={`${perSecond(rateOf(flow, "ack"))} acknowledged`} />
      {Boolean(queue.deduplication_keys) && (
        <Stat
          label="Deduplication keys"
          value={count(queue.deduplication_keys)}
          note={plural(flow?.duplicate ?? 0, "duplicate")}
        />
      )}
    </Stats>
  );
}

function Replicas({ queue: { members, online = [], leader, node, state } }: { queue: QueueDetail }) {
  if (!members) {
    return (
      <Card title="Stored on" about="A classic queue has one copy.">
        <Facts
          rows={[
            [
              node,
              state === "running" ? (
                <Badge key="up" tone="good">
                  Up
                </Badge>
              ) : (
                <Badge key="down" tone="critical">
                  Down
                </Badge>
              ),
            ],
          ]}
        />
      </Card>
    );
  }
  const role = (member: string) => {
    if (!online.includes(member)) return <Badge tone="critical">Down</Badge>;
    return member === leader ? <Badge tone="accent">Leader</Badge> : <Badge>Follower</Badge>;
  };
  const spare = online.length - (Math.floor(members.length / 2) + 1);
  const about =
    spare < 0
      ? "A majority is down."
      : spare === 0
        ? "It needs every node that is up now."
        : `It keeps working if ${plural(spare, "node fails", "nodes fail")}.`;
  return (
    <Card title="Replicas" about={about}>
      <Facts rows={members.map((member) => [member, role(member)])} />
    </Card>
  );
}

export function Summary({ queue }: { queue: QueueDetail }) {
  return (
    <>
      {queueFindings(queue).map(({ kind, severity, title, detail, href }) => (
        <Notice key={kind} tone={severity}>
          <strong>This queue {title}.</strong> {detail}{" "}
          {kind === "dead_letter" && <a href={mapHref("queue", queue)}>See where they went</a>}
          {kind === "parked" && <a href={href}>See what is parked</a>}
        </Notice>
      ))}
      <Totals queue={queue} />
      {queue.messages !== undefined && (
        <Activity depth={queue} flow={queue.message_stats} trouble={["dead_letter", "Dead-lettered"]} />
      )}
      <div class="columns uneven">
        <EffectiveSettings queue={queue} />
        <Replicas queue={queue} />
      </div>
    </>
  );
}
