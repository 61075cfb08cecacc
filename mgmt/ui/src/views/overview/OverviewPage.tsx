import { useGet } from "../../api/poll";
import { rateOf } from "../../api/stats";
import type { Overview, Paged, Queue } from "../../api/types";
import { Activity, useHistoryQuery } from "../../components/Activity";
import { Card, Page, Stat, Stats } from "../../components/Page";
import { Loaded } from "../../components/States";
import { Table } from "../../components/Table";
import { count, perSecond, plural } from "../../lib/format";
import { refKey } from "../../lib/links";
import { withQuery } from "../../lib/url";
import { listQuery, queueColumns } from "../queues/columns";
import { Attention } from "./Attention";
import { GetStarted } from "./GetStarted";

function Totals({ overview }: { overview: Overview }) {
  const { message_stats: flow, queue_totals: depth, object_totals: objects, uncounted_queues: uncounted } = overview;
  const growth = depth.messages_ready_details?.rate ?? 0;
  const trend = growth === 0 ? "Steady" : `${growth > 0 ? "Rising" : "Falling"} by ${perSecond(Math.abs(growth))}`;
  return (
    <Stats>
      <Stat
        label="Published"
        value={perSecond(rateOf(flow, "publish"))}
        note={`${perSecond(rateOf(flow, "confirm"))} confirmed`}
      />
      <Stat
        label="Delivered"
        value={perSecond(rateOf(flow, "deliver_get"))}
        note={`${perSecond(rateOf(flow, "ack"))} acknowledged`}
      />
      <Stat
        label="Ready"
        value={count(depth.messages_ready)}
        note={uncounted ? `Leaves out ${plural(uncounted, "queue")}` : trend}
        tone={uncounted ? "warning" : undefined}
      />
      <Stat label="Unacknowledged" value={count(depth.messages_unacknowledged)} note={plural(objects.consumers, "consumer")} />
      <Stat label="Connections" value={count(objects.connections)} note={plural(objects.channels, "channel")} />
    </Stats>
  );
}

function Busiest() {
  const query = { ...listQuery, page: 1, page_size: 6, sort: "message_stats.publish_details.rate", sort_reverse: true };
  const busiest = useGet<Paged<Queue>>(withQuery("queues", query));
  return (
    <Card title="Busiest queues" actions={<a href="#/queues">All queues</a>}>
      <Loaded from={busiest}>
        {({ items }) => <Table label="Busiest queues" rows={items} columns={queueColumns} rowKey={refKey} empty={null} />}
      </Loaded>
    </Card>
  );
}

export function OverviewPage() {
  const polled = useGet<Overview>(withQuery("overview", useHistoryQuery()), { keep: true });
  return (
    <Page title="Overview" about={polled.data && `${polled.data.cluster_name} · Warren ${polled.data.warren_version}`}>
      <Loaded from={polled}>
        {(overview) => (
          <>
            <Attention overview={overview} />
            {overview.object_totals.queues === 0 && <GetStarted overview={overview} />}
            <Totals overview={overview} />
            <Activity depth={overview.queue_totals} flow={overview.message_stats} trouble={["drop_unroutable", "Unroutable"]} />
            {overview.object_totals.queues > 0 && <Busiest />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
