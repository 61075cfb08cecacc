import { levels, rateOf } from "../../api/stats";
import type { Queue } from "../../api/types";
import { Sparkline } from "../../components/Sparkline";
import type { Column } from "../../components/Table";
import { Badge, Count, None, Rate } from "../../components/Text";
import { duration } from "../../lib/format";
import { queueHref } from "../../lib/links";
import { backlogOf, wayToParked } from "../overview/findings";

export const typeNames = { classic: "Classic", quorum: "Quorum", stream: "Stream" };

/** Asks for what the columns show, and no more. */
export const listQuery = {
  lengths_age: 600,
  lengths_incr: 30,
  columns: [
    "name,vhost,type,state,paused,policy,members,online,consumers,oldest_message_age_ms,drain_time_ms",
    "messages,messages_ready,messages_ready_details,messages_unacknowledged,messages_parked",
    "message_stats.publish_details,message_stats.deliver_get_details",
  ].join(","),
};

/** Says in a word or two what is wrong with a queue, and nothing if all is well. */
export function QueueHealth({ queue }: { queue: Queue }) {
  if (queue.state !== "running") return <Badge tone="critical">{queue.state === "down" ? "Down" : "No leader"}</Badge>;
  if (queue.paused) return <Badge tone="warning">Paused</Badge>;
  const backlog = backlogOf(queue);
  if (backlog) return <Badge tone="warning">{backlog.kind === "ageing" ? "Ageing" : "No consumer"}</Badge>;
  return (queue.online?.length ?? 0) < (queue.members?.length ?? 0) ? <Badge tone="warning">Replica down</Badge> : null;
}

export const queueColumns: Column<Queue>[] = [
  {
    label: "Queue",
    sort: "name",
    cell: (queue) => (
      <>
        <a class="row-name" href={queueHref(queue)}>
          {queue.name}
        </a>{" "}
        <QueueHealth queue={queue} />
        <small>
          {typeNames[queue.type]}
          {queue.vhost !== "/" && ` · in ${queue.vhost}`}
          {queue.policy && ` · policy ${queue.policy}`}
        </small>
      </>
    ),
  },
  { label: "Last 10 min", minor: true, cell: (queue) => <Sparkline points={levels(queue.messages_ready_details)} /> },
  { label: "Ready", kind: "number", sort: "messages_ready", cell: (queue) => <Count value={queue.messages_ready} /> },
  {
    label: "Unacked",
    kind: "number",
    minor: true,
    sort: "messages_unacknowledged",
    cell: (queue) => <Count value={queue.messages_unacknowledged} />,
  },
  {
    label: "Parked",
    kind: "number",
    sort: "messages_parked",
    cell: (queue) => <Count value={queue.messages_parked} href={wayToParked(queue)} />,
  },
  {
    label: "In",
    kind: "number",
    minor: true,
    sort: "message_stats.publish_details.rate",
    cell: (queue) => <Rate value={rateOf(queue.message_stats, "publish")} />,
  },
  {
    label: "Out",
    kind: "number",
    minor: true,
    sort: "message_stats.deliver_get_details.rate",
    cell: (queue) => <Rate value={rateOf(queue.message_stats, "deliver_get")} />,
  },
  { label: "Consumers", kind: "number", minor: true, sort: "consumers", cell: (queue) => <Count value={queue.consumers} /> },
  {
    label: "Oldest",
    kind: "number",
    sort: "oldest_message_age_ms",
    cell: ({ oldest_message_age_ms: age }) => (age ? duration(age) : <None />),
  },
];
