import { rateOf } from "../../api/stats";
import type { Exchange } from "../../api/types";
import { Button } from "../../components/Button";
import { openDialog } from "../../components/Dialog";
import { Page } from "../../components/Page";
import { PagedTable } from "../../components/PagedTable";
import { Empty } from "../../components/States";
import type { Column } from "../../components/Table";
import { Badge, Rate } from "../../components/Text";
import { exchangeHref, exchangeLabel, refKey, scoped } from "../../lib/links";
import { useRoute } from "../../lib/router";
import { CreateExchange } from "./CreateExchange";

export function Traits({ exchange }: { exchange: Exchange }) {
  return (
    <>
      {exchange.internal && <Badge>Internal</Badge>}
      {!exchange.durable && <Badge>Gone after a restart</Badge>}
      {exchange.auto_delete && <Badge>Goes with its last binding</Badge>}
      {exchange.alternate_exchange && <Badge>Falls back to {exchange.alternate_exchange}</Badge>}
      {exchange.policy && <Badge>Policy {exchange.policy}</Badge>}
    </>
  );
}

const columns: Column<Exchange>[] = [
  {
    label: "Exchange",
    sort: "name",
    cell: (exchange) => (
      <>
        <a class="row-name" href={exchangeHref(exchange)}>
          {exchangeLabel(exchange.name)}
        </a>
        {exchange.vhost !== "/" && <small>in {exchange.vhost}</small>}
      </>
    ),
  },
  { label: "Type", sort: "type", cell: ({ type }) => type },
  {
    label: "Notes",
    minor: true,
    cell: (exchange) => (
      <span class="chips">
        <Traits exchange={exchange} />
      </span>
    ),
  },
  {
    label: "In",
    kind: "number",
    sort: "message_stats.publish_in_details.rate",
    cell: (exchange) => <Rate value={rateOf(exchange.message_stats, "publish_in")} />,
  },
  {
    label: "Out",
    kind: "number",
    minor: true,
    sort: "message_stats.publish_out_details.rate",
    cell: (exchange) => <Rate value={rateOf(exchange.message_stats, "publish_out")} />,
  },
];

export function Exchanges() {
  const { vhost } = useRoute().query;
  return (
    <Page
      title="Exchanges"
      actions={
        <Button tone="primary" icon="plus" onClick={() => openDialog(<CreateExchange vhost={vhost} />)}>
          Create an exchange
        </Button>
      }
    >
      <PagedTable
        label="Exchanges"
        path={scoped("exchanges", vhost)}
        columns={columns}
        rowKey={refKey}
        empty={<Empty icon="exchange" title="Your user has no virtual host" />}
      />
    </Page>
  );
}
