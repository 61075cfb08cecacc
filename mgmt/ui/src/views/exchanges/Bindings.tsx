import { post, remove } from "../../api/client";
import { useGet } from "../../api/poll";
import type { Binding, Ref } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Input, Select, useFields } from "../../components/Fields";
import { Card } from "../../components/Page";
import { type Pair, Pairs, tableOf } from "../../components/Pairs";
import { NameInput } from "../../components/Pickers";
import { Empty, Loaded } from "../../components/States";
import { Table } from "../../components/Table";
import { Chips, None } from "../../components/Text";
import { exchangeHref, exchangeLabel, exchangePath, queueHref, queuePath } from "../../lib/links";
import { path } from "../../lib/url";

interface Props {
  end: Ref;
  /** Which end of its bindings it is: a queue, or an exchange that they lead from or to. */
  side: "queue" | "source" | "destination";
}

type Ends = Pick<Binding, "vhost" | "source" | "destination" | "destination_type">;

const between = (ends: Ends) =>
  path`bindings/${ends.vhost}/e/${ends.source}/${ends.destination_type === "queue" ? "q" : "e"}/${ends.destination}`;

function AddBinding({ end, side }: Props) {
  const [form, bind] = useFields({ other: "", kind: "queue" as Binding["destination_type"], key: "", pairs: [] as Pair[] });
  const outgoing = side === "source";
  const ends: Ends = outgoing
    ? { vhost: end.vhost, source: end.name, destination: form.other, destination_type: form.kind }
    : { vhost: end.vhost, source: form.other, destination: end.name, destination_type: side === "queue" ? "queue" : "exchange" };
  const add = () =>
    post(between(ends), { routing_key: form.key, arguments: tableOf(form.pairs) }).then(() => "Added the binding");
  return (
    <FormDialog title={`Add a binding ${outgoing ? "from" : "to"} “${end.name}”`} action="Bind" onSubmit={add}>
      {outgoing && (
        <Select
          label="Leads to"
          options={[
            ["queue", "A queue"],
            ["exchange", "Another exchange"],
          ]}
          {...bind("kind")}
        />
      )}
      <NameInput
        of={outgoing ? `${form.kind}s` : "exchanges"}
        vhost={end.vhost}
        label={outgoing ? `To ${form.kind}` : "From exchange"}
        required
        {...bind("other")}
      />
      <Input
        label="Binding key"
        help="On a topic exchange, * stands for one word and # for any number. On a consistent-hash exchange the key is a weight."
        {...bind("key")}
      />
      <Pairs noun="argument" {...bind("pairs")} />
      <p class="help">
        A headers exchange compares the arguments with a message's headers. Add x-match with the value any if one match is enough.
      </p>
    </FormDialog>
  );
}

function unbind(binding: Binding) {
  ask({
    title: "Remove this binding?",
    action: "Unbind",
    consequence: `“${binding.destination}” will stop getting the messages that “${binding.source}” routes to it by the key “${binding.routing_key}”. Those that match no other binding will be dropped, unless the exchange has an alternate.`,
    run: () => remove(`${between(binding)}/${encodeURIComponent(binding.properties_key)}`),
    done: "Removed the binding",
  });
}

function otherEnd({ vhost, source, destination, destination_type }: Binding, outgoing: boolean) {
  if (!outgoing)
    return (
      <a class="row-name" href={exchangeHref({ vhost, name: source })}>
        {exchangeLabel(source)}
      </a>
    );
  return (
    <>
      <a class="row-name" href={(destination_type === "queue" ? queueHref : exchangeHref)({ vhost, name: destination })}>
        {destination}
      </a>{" "}
      <None>{destination_type}</None>
    </>
  );
}

export function Bindings({ end, side }: Props) {
  const outgoing = side === "source";
  const bindings = useGet<Binding[]>(side === "queue" ? `${queuePath(end)}/bindings` : `${exchangePath(end)}/bindings/${side}`, {
    every: 30_000,
  });
  const title = outgoing ? "Routes to" : "Gets messages from";
  const action = (binding: Binding) =>
    binding.source === "" ? (
      <None>Built in</None>
    ) : (
      <Button small onClick={() => unbind(binding)}>
        Unbind
      </Button>
    );
  return (
    <Card
      title={title}
      actions={
        <Button icon="plus" onClick={() => openDialog(<AddBinding end={end} side={side} />)}>
          {side === "destination" ? "Add a source" : "Add a binding"}
        </Button>
      }
    >
      <Loaded from={bindings}>
        {(rows) => (
          <Table
            label={title}
            rows={rows}
            rowKey={(binding) => `${between(binding)}/${binding.properties_key}`}
            columns={[
              { label: outgoing ? "Destination" : "Exchange", cell: (binding) => otherEnd(binding, outgoing) },
              { label: "Binding key", cell: ({ routing_key }) => (routing_key ? <code>{routing_key}</code> : <None />) },
              { label: "Arguments", cell: (binding) => <Chips table={binding.arguments} /> },
              { label: "Actions", kind: "actions", cell: action },
            ]}
            empty={
              outgoing ? (
                <Empty icon="map" title="No bindings, so it routes nothing" />
              ) : (
                <p class="card-body faint">No other exchange is bound to this one.</p>
              )
            }
          />
        )}
      </Loaded>
    </Card>
  );
}
