import { isMissing } from "../../api/client";
import { useGet } from "../../api/poll";
import type { Channel, Connection } from "../../api/types";
import { Card, Facts, Page, Stat, Stats } from "../../components/Page";
import { Empty, Loaded } from "../../components/States";
import { Table } from "../../components/Table";
import { bytes, count, dateTime, duration, valueText } from "../../lib/format";
import { navigate } from "../../lib/router";
import { path } from "../../lib/url";
import { channelColumns } from "./Channels";
import { ClientState, CloseButton, clientName } from "./shared";

function Details({ connection }: { connection: Connection }) {
  const channels = useGet<Channel[]>(path`connections/${connection.name}/channels`);
  const { capabilities: _, ...properties } = connection.client_properties ?? {};
  return (
    <>
      <Stats>
        <Stat
          label="From client"
          value={`${bytes(connection.recv_oct_details?.rate)}/s`}
          note={`${bytes(connection.recv_oct)} so far`}
        />
        <Stat
          label="To client"
          value={`${bytes(connection.send_oct_details?.rate)}/s`}
          note={`${bytes(connection.send_oct)} so far`}
        />
        <Stat label="Channels" value={count(connection.channels)} />
        <Stat
          label="Open for"
          value={duration(Math.max(Date.now() - connection.connected_at, 0))}
          note={`Since ${dateTime(connection.connected_at)}`}
        />
      </Stats>
      <Card title="Channels">
        <Loaded from={channels}>
          {(rows) => (
            <Table
              label="Channels"
              rows={rows}
              columns={channelColumns}
              rowKey={({ name }) => name}
              empty={<Empty icon="channel" title="No open channels" />}
            />
          )}
        </Loaded>
      </Card>
      <div class="columns">
        <Card title="Connection">
          <Facts
            rows={[
              ["User", `${connection.user}, by ${connection.auth_mechanism}`],
              ["Virtual host", connection.vhost],
              ["Node", connection.node],
              ["Protocol", connection.protocol],
              ["TLS", connection.ssl ? `${connection.ssl_protocol}, ${connection.ssl_cipher}` : "Not encrypted"],
              ["Certificate", connection.peer_cert_subject],
              ["Heartbeat", connection.timeout > 0 ? duration(connection.timeout * 1000) : "Off"],
              ["Largest frame", bytes(connection.frame_max)],
            ]}
          />
        </Card>
        <Card title="What the client says of itself">
          <Facts rows={Object.entries(properties).map(([name, value]) => [name, valueText(value)])} />
        </Card>
      </div>
    </>
  );
}

export function ConnectionPage({ name }: { name: string }) {
  const polled = useGet<Connection>(path`connections/${name}`);
  const connection = isMissing(polled.error) ? undefined : polled.data;
  return (
    <Page
      title={polled.data ? clientName(polled.data) : name}
      parent={{ label: "Connections", href: "#/connections" }}
      about={
        connection && (
          <>
            <ClientState
              state={connection.slowed_by_memory && connection.state === "flow" ? "Slowed for memory" : connection.state}
            />
            {name}
          </>
        )
      }
      actions={connection && <CloseButton connections={[connection]} after={() => navigate("#/connections")} />}
    >
      <Loaded from={polled}>{(loaded) => <Details connection={loaded} />}</Loaded>
    </Page>
  );
}
