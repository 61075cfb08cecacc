import { isMissing } from "../../api/client";
import { useGet } from "../../api/poll";
import { rateOf } from "../../api/stats";
import type { Channel } from "../../api/types";
import { Card, Page, Stat, Stats } from "../../components/Page";
import { PagedTable } from "../../components/PagedTable";
import { Empty, Loaded } from "../../components/States";
import { type Column, Table } from "../../components/Table";
import { Count, Rate } from "../../components/Text";
import { count, perSecond } from "../../lib/format";
import { channelHref, connectionHref } from "../../lib/links";
import { navigate, useRoute } from "../../lib/router";
import { path } from "../../lib/url";
import { consumerColumns, consumerKey } from "./Consumers";
import { ClientState, CloseButton, clientName, clientsPath } from "./shared";

const titleOf = ({ connection_details: peer, number }: Channel) => `${clientName(peer)} (${number})`;
const modeOf = ({ confirm, transactional }: Channel) => (confirm ? "confirms" : transactional ? "transactions" : "no confirms");

export const channelColumns: Column<Channel>[] = [
  {
    label: "Channel",
    sort: "name",
    cell: (channel) => (
      <>
        <a class="row-name" href={channelHref(channel.name)}>
          {titleOf(channel)}
        </a>{" "}
        <ClientState state={channel.state} />
        <small>
          {channel.user}
          {channel.vhost !== "/" && ` in ${channel.vhost}`} · {modeOf(channel)}
        </small>
      </>
    ),
  },
  {
    label: "Publishing",
    kind: "number",
    sort: "message_stats.publish_details.rate",
    cell: (channel) => <Rate value={rateOf(channel.message_stats, "publish")} />,
  },
  {
    label: "Unconfirmed",
    kind: "number",
    minor: true,
    sort: "messages_unconfirmed",
    cell: (channel) => <Count value={channel.messages_unconfirmed} />,
  },
  {
    label: "Dropped as unroutable",
    kind: "number",
    sort: "message_stats.drop_unroutable",
    cell: (channel) => <Count value={channel.message_stats?.drop_unroutable ?? 0} />,
  },
  {
    label: "Consumers",
    kind: "number",
    minor: true,
    sort: "consumer_count",
    cell: (channel) => <Count value={channel.consumer_count} />,
  },
  {
    label: "Receiving",
    kind: "number",
    minor: true,
    sort: "message_stats.deliver_get_details.rate",
    cell: (channel) => <Rate value={rateOf(channel.message_stats, "deliver_get")} />,
  },
  {
    label: "Unacked",
    kind: "number",
    minor: true,
    sort: "messages_unacknowledged",
    cell: (channel) => <Count value={channel.messages_unacknowledged} />,
  },
];

export function Channels() {
  const { vhost } = useRoute().query;
  return (
    <Page title="Channels">
      <PagedTable
        label="Channels"
        path={clientsPath("channels", vhost)}
        columns={channelColumns}
        textOf={(channel) => [channel.name, channel.user, titleOf(channel)].join(" ")}
        rowKey={({ name }) => name}
        empty={<Empty icon="channel" title="No open channels" />}
      />
    </Page>
  );
}

function Details({ channel }: { channel: Channel }) {
  const flow = channel.message_stats;
  const dropped = flow?.drop_unroutable ?? 0;
  const prefetch = channel.prefetch_count || channel.global_prefetch_count;
  return (
    <>
      <Stats>
        <Stat
          label="Publishing"
          value={perSecond(rateOf(flow, "publish"))}
          note={`${count(channel.messages_unconfirmed)} unconfirmed`}
        />
        <Stat
          label="Dropped as unroutable"
          value={count(dropped)}
          tone={dropped > 0 ? "warning" : undefined}
          note={`${count(flow?.return_unroutable ?? 0)} returned`}
        />
        <Stat
          label="Receiving"
          value={perSecond(rateOf(flow, "deliver_get"))}
          note={`${perSecond(rateOf(flow, "ack"))} acknowledged`}
        />
        <Stat
          label="Unacknowledged"
          value={count(channel.messages_unacknowledged)}
          note={prefetch ? `Prefetch ${count(prefetch)}` : "No prefetch limit"}
        />
      </Stats>
      <Card title="Consumers">
        <Table
          label="Consumers"
          rows={channel.consumer_details ?? []}
          columns={consumerColumns("channel")}
          rowKey={consumerKey}
          empty={<Empty icon="consumer" title="This channel has no consumers" />}
        />
      </Card>
    </>
  );
}

export function ChannelPage({ name }: { name: string }) {
  const polled = useGet<Channel>(path`channels/${name}`);
  const channel = isMissing(polled.error) ? undefined : polled.data;
  return (
    <Page
      title={polled.data ? titleOf(polled.data) : name}
      parent={{ label: "Channels", href: "#/channels" }}
      about={
        channel && (
          <>
            <ClientState state={channel.state} />
            <span>
              {channel.user} in {channel.vhost} · {modeOf(channel)}
            </span>
            <a href={connectionHref(channel.connection_details.name)}>Show its connection</a>
          </>
        )
      }
      actions={
        channel && (
          <CloseButton
            connections={[{ ...channel.connection_details, user: channel.user }]}
            after={() => navigate("#/channels")}
          />
        )
      }
    >
      <Loaded from={polled}>{(loaded) => <Details channel={loaded} />}</Loaded>
    </Page>
  );
}
