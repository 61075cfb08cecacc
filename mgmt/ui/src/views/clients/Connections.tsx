import type { Connection } from "../../api/types";
import { Page } from "../../components/Page";
import { PagedTable } from "../../components/PagedTable";
import { Empty } from "../../components/States";
import type { Column } from "../../components/Table";
import { Count, None } from "../../components/Text";
import { bytes, duration } from "../../lib/format";
import { connectionHref } from "../../lib/links";
import { useRoute } from "../../lib/router";
import { ClientState, CloseButton, clientName, clientsPath } from "./shared";

const traffic = (rate = 0) => (rate > 0 ? `${bytes(rate)}/s` : <None>0</None>);

const fields =
  "name,user_provided_name,peer_host,peer_port,state,user,vhost,node,protocol,ssl,channels,connected_at,recv_oct_details,send_oct_details";

const columns: Column<Connection>[] = [
  {
    label: "Client",
    sort: "user_provided_name",
    cell: (connection) => (
      <>
        <a class="row-name" href={connectionHref(connection.name)}>
          {clientName(connection)}
        </a>{" "}
        <ClientState
          state={connection.slowed_by_memory && connection.state === "flow" ? "Slowed for memory" : connection.state}
        />
        <small>
          {connection.user_provided_name && `${connection.peer_host}:${connection.peer_port} · `}
          {connection.protocol}
          {connection.ssl && " over TLS"}
        </small>
      </>
    ),
  },
  {
    label: "User",
    sort: "user",
    cell: ({ user, vhost }) => (
      <>
        {user}
        {vhost !== "/" && <small>in {vhost}</small>}
      </>
    ),
  },
  { label: "Node", sort: "node", minor: true, cell: ({ node }) => node },
  { label: "Channels", kind: "number", minor: true, sort: "channels", cell: ({ channels }) => <Count value={channels} /> },
  {
    label: "From client",
    kind: "number",
    minor: true,
    sort: "recv_oct_details.rate",
    cell: (connection) => traffic(connection.recv_oct_details?.rate),
  },
  {
    label: "To client",
    kind: "number",
    minor: true,
    sort: "send_oct_details.rate",
    cell: (connection) => traffic(connection.send_oct_details?.rate),
  },
  {
    label: "Open for",
    kind: "number",
    sort: "connected_at",
    cell: ({ connected_at }) => duration(Math.max(Date.now() - connected_at, 0)),
  },
];

export function Connections() {
  const { vhost } = useRoute().query;
  return (
    <Page title="Connections">
      <PagedTable
        label="Connections"
        path={`${clientsPath("connections", vhost)}?columns=${fields}`}
        columns={columns}
        rowKey={({ name }) => name}
        textOf={({ name, user, user_provided_name }) => [name, user, user_provided_name].join(" ")}
        bulk={{ nameOf: clientName, actions: (rows, clear) => <CloseButton small connections={rows} after={clear} /> }}
        empty={<Empty icon="connection" title="No client is connected" />}
      />
    </Page>
  );
}
