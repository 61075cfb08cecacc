import { isMissing } from "../../api/client";
import { useGet } from "../../api/poll";
import type { QueueDetail, Ref } from "../../api/types";
import { useHistoryQuery } from "../../components/Activity";
import { Button } from "../../components/Button";
import { openDialog } from "../../components/Dialog";
import { Card, Page, Tabs } from "../../components/Page";
import { Empty, Loaded } from "../../components/States";
import { Table } from "../../components/Table";
import { Badge } from "../../components/Text";
import { compact } from "../../lib/format";
import { mapHref, queueHref, queuePath } from "../../lib/links";
import { navigate } from "../../lib/router";
import { withQuery } from "../../lib/url";
import { consumerColumns, consumerKey } from "../clients/Consumers";
import { Bindings } from "../exchanges/Bindings";
import { Browser } from "../messages/Browser";
import { Publish } from "../messages/Publish";
import { deleteQueues, pauseQueues, purgeQueues, resumeQueues } from "../queues/actions";
import { QueueHealth, typeNames } from "../queues/columns";
import { Groups } from "./Groups";
import { Summary } from "./Summary";

function Actions({ queue }: { queue: QueueDetail }) {
  return (
    <>
      <Button
        tone="primary"
        icon="send"
        onClick={() => openDialog(<Publish vhost={queue.vhost} exchange="" queue={queue.name} />)}
      >
        Publish
      </Button>
      {queue.type !== "stream" && (
        <>
          <Button icon={queue.paused ? "play" : "pause"} onClick={() => (queue.paused ? resumeQueues : pauseQueues)([queue])}>
            {queue.paused ? "Resume" : "Pause"}
          </Button>
          <Button tone="danger" onClick={() => purgeQueues([queue])}>
            Purge
          </Button>
        </>
      )}
      <Button tone="danger" icon="trash" onClick={() => deleteQueues([queue], () => navigate("#/queues"))}>
        Delete
      </Button>
    </>
  );
}

function About({ queue }: { queue: QueueDetail }) {
  return (
    <>
      <QueueHealth queue={queue} />
      <Badge>{typeNames[queue.type]}</Badge>
      {!queue.durable && <Badge>Gone after a restart</Badge>}
      {queue.auto_delete && <Badge>Goes with its last consumer</Badge>}
      {queue.exclusive && <Badge>Exclusive to one connection</Badge>}
      <span>Virtual host {queue.vhost}</span>
      <a href={mapHref("queue", queue)}>Show on the map</a>
    </>
  );
}

function Tab({ queue, tab }: { queue: QueueDetail; tab: string }) {
  switch (tab) {
    case "messages":
      return <Browser queue={queue} />;
    case "bindings":
      return <Bindings end={queue} side="queue" />;
    case "groups":
      return <Groups stream={queue} />;
    case "consumers":
      return (
        <Card>
          <Table
            label="Consumers"
            rows={queue.consumer_details}
            columns={consumerColumns("queue")}
            rowKey={consumerKey}
            empty={<Empty icon="consumer" title="No AMQP client is consuming from this queue" />}
          />
        </Card>
      );
    default:
      return <Summary queue={queue} />;
  }
}

export function QueuePage({ tab, ...ref }: Ref & { tab: string }) {
  const polled = useGet<QueueDetail>(withQuery(queuePath(ref), useHistoryQuery()), { keep: true });
  const present = isMissing(polled.error) ? undefined : polled.data;
  const link = (id: string, label: string, n?: number) => ({
    id,
    label,
    href: queueHref(ref, id),
    count: n ? compact(n) : undefined,
  });
  return (
    <Page
      title={ref.name}
      parent={{ label: "Queues", href: "#/queues" }}
      about={present && <About queue={present} />}
      actions={present && <Actions queue={present} />}
    >
      <Loaded from={polled}>
        {(queue) => (
          <>
            <Tabs
              current={tab}
              tabs={[
                link("", "Summary"),
                link("messages", "Messages", queue.messages),
                link("consumers", "Consumers", queue.consumers),
                ...(queue.type === "stream" ? [link("groups", "Groups")] : []),
                link("bindings", "Bindings"),
              ]}
            />
            <Tab queue={queue} tab={tab} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
