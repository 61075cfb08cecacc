import { useGet } from "../../api/poll";
import type { Consumer } from "../../api/types";
import { FilteredTable } from "../../components/FilteredTable";
import { Page } from "../../components/Page";
import { VHostFilter } from "../../components/Pickers";
import { Empty } from "../../components/States";
import type { Column } from "../../components/Table";
import { Badge, Count, None } from "../../components/Text";
import { count } from "../../lib/format";
import { channelHref, queueHref, scoped } from "../../lib/links";
import { useRoute } from "../../lib/router";
import { CloseButton, clientName } from "./shared";

export const consumerKey = ({ channel_details, consumer_tag }: Consumer) => `${channel_details.name} ${consumer_tag}`;

function Status({ consumer }: { consumer: Consumer }) {
  if (consumer.activity_status === "waiting") return <Badge>Standing by</Badge>;
  const full = consumer.prefetch_count > 0 && consumer.messages_unacknowledged >= consumer.prefetch_count;
  if (full) return <Badge tone="warning">Prefetch full</Badge>;
  return (
    <Badge tone="good">
      {consumer.exclusive ? "Exclusive" : consumer.activity_status === "single_active" ? "The active one" : "Active"}
    </Badge>
  );
}

/** Leaves out the column of the object whose page this is. */
export function consumerColumns(within?: "queue" | "channel"): (Column<Consumer> | false)[] {
  return [
    {
      label: "Consumer",
      cell: (consumer) => (
        <>
          <span class="row-name">{consumer.consumer_tag}</span>
          {!consumer.ack_required && <small>Does not acknowledge</small>}
        </>
      ),
    },
    within !== "queue" && {
      label: "Queue",
      cell: ({ queue }) => (
        <>
          <a href={queueHref(queue)}>{queue.name}</a>
          {queue.vhost !== "/" && <small>in {queue.vhost}</small>}
        </>
      ),
    },
    within !== "channel" && {
      label: "Channel",
      minor: true,
      cell: ({ channel_details: channel }) => (
        <>
          <a href={channelHref(channel.name)}>
            {clientName(channel)} ({channel.number})
          </a>
          <small>{channel.user}</small>
        </>
      ),
    },
    { label: "Status", cell: (consumer) => <Status consumer={consumer} /> },
    { label: "Unacked", kind: "number", cell: (consumer) => <Count value={consumer.messages_unacknowledged} /> },
    {
      label: "Prefetch",
      kind: "number",
      minor: true,
      cell: ({ prefetch_count }) => (prefetch_count ? count(prefetch_count) : <None>No limit</None>),
    },
    within !== "channel" && {
      label: "Actions",
      kind: "actions",
      minor: true,
      cell: ({ channel_details: channel }) => <CloseButton small connections={[{ ...channel, name: channel.connection_name }]} />,
    },
  ];
}

export function Consumers() {
  const consumers = useGet<Consumer[]>(scoped("consumers", useRoute().query.vhost));
  return (
    <Page title="Consumers">
      <FilteredTable
        label="Consumers"
        from={consumers}
        columns={consumerColumns()}
        rowKey={consumerKey}
        textOf={(consumer) => [consumerKey(consumer), consumer.queue.name, consumer.channel_details.user].join(" ")}
        filters={<VHostFilter />}
        empty={<Empty icon="consumer" title="Nothing is consuming" />}
      />
    </Page>
  );
}
