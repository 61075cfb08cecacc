import { isMissing, remove } from "../../api/client";
import { useGet } from "../../api/poll";
import { rateOf } from "../../api/stats";
import type { Exchange, Ref } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { openDialog } from "../../components/Dialog";
import { Card, Page, Stat, Stats } from "../../components/Page";
import { Loaded, Notice } from "../../components/States";
import { Badge, Chips } from "../../components/Text";
import { count, perSecond } from "../../lib/format";
import { exchangeLabel, exchangePath, mapHref } from "../../lib/links";
import { navigate } from "../../lib/router";
import { Publish } from "../messages/Publish";
import { Bindings } from "./Bindings";
import { Traits } from "./Exchanges";

const builtIn = ({ name }: Ref) => name === "" || name.startsWith("amq.");

function deleteExchange(exchange: Exchange) {
  const held = exchange.type === "x-delayed-message";
  ask({
    title: `Delete “${exchange.name}”?`,
    action: "Delete",
    consequence: `All bindings to and from it will be lost${held ? ", with every message that is waiting out its delay" : ""}. A client that publishes to it has its channel closed, and dead letters sent to it may be dropped. Queues keep their messages.`,
    typed: held ? "delete" : undefined,
    run: () => remove(exchangePath(exchange)).then(() => navigate("#/exchanges")),
    done: `Deleted “${exchange.name}”`,
  });
}

function Details({ exchange }: { exchange: Exchange }) {
  const flow = exchange.message_stats;
  return (
    <>
      <Stats>
        <Stat
          label="Published to it"
          value={perSecond(rateOf(flow, "publish_in"))}
          note={`${count(flow?.publish_in ?? 0)} so far`}
        />
        <Stat label="Routed on" value={perSecond(rateOf(flow, "publish_out"))} note={`${count(flow?.publish_out ?? 0)} so far`} />
      </Stats>
      {Object.keys(exchange.arguments).length > 0 && (
        <Card padded title="Arguments">
          <Chips table={exchange.arguments} />
        </Card>
      )}
      {exchange.name === "" ? (
        <Notice tone="info">
          The default exchange routes a message to the queue that its routing key names. It takes no other bindings.
        </Notice>
      ) : (
        <>
          <Bindings end={exchange} side="source" />
          <Bindings end={exchange} side="destination" />
        </>
      )}
    </>
  );
}

export function ExchangePage({ vhost, name }: Ref) {
  const polled = useGet<Exchange>(exchangePath({ vhost, name }));
  const exchange = isMissing(polled.error) ? undefined : polled.data;
  return (
    <Page
      title={exchangeLabel(name)}
      parent={{ label: "Exchanges", href: "#/exchanges" }}
      about={
        exchange && (
          <>
            <Badge>{exchange.type}</Badge>
            <Traits exchange={exchange} />
            <span>Virtual host {vhost}</span>
            <a href={mapHref("exchange", exchange)}>Test a route on the map</a>
          </>
        )
      }
      actions={
        exchange && (
          <>
            {!exchange.internal && (
              <Button tone="primary" icon="send" onClick={() => openDialog(<Publish vhost={vhost} exchange={name} />)}>
                Publish
              </Button>
            )}
            {!builtIn(exchange) && (
              <Button tone="danger" icon="trash" onClick={() => deleteExchange(exchange)}>
                Delete
              </Button>
            )}
          </>
        )
      }
    >
      <Loaded from={polled}>{(loaded) => <Details exchange={loaded} />}</Loaded>
    </Page>
  );
}
