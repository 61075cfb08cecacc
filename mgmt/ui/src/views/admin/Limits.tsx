import { get, put, remove } from "../../api/client";
import { useGet, usePoll } from "../../api/poll";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Input, Select, useFields } from "../../components/Fields";
import { FilteredTable } from "../../components/FilteredTable";
import { Page } from "../../components/Page";
import { Empty } from "../../components/States";
import { count } from "../../lib/format";
import { path } from "../../lib/url";
import { RowActions } from "./RowActions";

const owners = { vhost: "Virtual host", user: "User" };

interface Limit {
  of: keyof typeof owners;
  owner: string;
  name: string;
  value: number;
}

const kinds = [
  ["vhost max-connections", "Connections to a virtual host"],
  ["vhost max-queues", "Queues in a virtual host"],
  ["user max-connections", "Connections of a user"],
  ["user max-channels", "Channels of a user"],
] as const;

const pathOf = ({ of, owner, name }: Omit<Limit, "value">) => path`${of}-limits/${owner}/${name}`;
const wordsFor = ({ of, name }: Limit) => kinds.find(([kind]) => kind === `${of} ${name}`)?.[1] ?? name;

async function loadLimits(signal: AbortSignal): Promise<Limit[]> {
  const load = async (of: Limit["of"]) => {
    const entries = await get<(Record<Limit["of"], string> & { value: Record<string, number> })[]>(`${of}-limits`, signal);
    return entries.flatMap((entry) =>
      Object.entries(entry.value).map(([name, value]) => ({ of, owner: entry[of], name, value })),
    );
  };
  return (await Promise.all([load("vhost"), load("user")])).flat();
}

function LimitForm({ limit }: { limit?: Limit }) {
  const [form, bind] = useFields({
    kind: limit ? `${limit.of} ${limit.name}` : kinds[0][0],
    owner: limit?.owner ?? "",
    value: String(limit?.value ?? ""),
  });
  const [of, name] = form.kind.split(" ") as [Limit["of"], string];
  const names = useGet<{ name: string }[]>(`${of}s?columns=name`, { every: 0 }).data?.map((owner) => owner.name);
  const save = () => put(pathOf({ of, name, owner: form.owner }), { value: Number(form.value) }).then(() => "Saved the limit");
  return (
    <FormDialog title="Set a limit" action="Save" onSubmit={save}>
      <Select label="Limit" options={kinds} disabled={Boolean(limit)} {...bind("kind")} />
      <Input label={owners[of]} required readOnly={Boolean(limit)} suggestions={names ?? []} {...bind("owner")} />
      <Input
        label="At most"
        type="number"
        min={0}
        required
        help="New ones are refused past this. Those that exist stay."
        {...bind("value")}
      />
    </FormDialog>
  );
}

function lift(limit: Limit) {
  ask({
    title: "Lift this limit?",
    action: "Lift",
    consequence: `“${limit.owner}” will no longer be held to ${limit.name} ${count(limit.value)}.`,
    run: () => remove(pathOf(limit)),
    done: "Lifted the limit",
  });
}

export function Limits() {
  return (
    <Page
      title="Limits"
      actions={
        <Button tone="primary" icon="plus" onClick={() => openDialog(<LimitForm />)}>
          Set a limit
        </Button>
      }
    >
      <FilteredTable
        label="Limits"
        from={usePoll("limits", loadLimits)}
        rowKey={pathOf}
        textOf={({ owner, name }) => `${owner} ${name}`}
        columns={[
          {
            label: "Applies to",
            cell: ({ owner, of }) => (
              <>
                <span class="row-name">{owner}</span>
                <small>{owners[of]}</small>
              </>
            ),
          },
          { label: "Limit", cell: wordsFor },
          { label: "At most", kind: "number", cell: ({ value }) => count(value) },
          {
            label: "Actions",
            kind: "actions",
            cell: (limit) => (
              <RowActions
                name={`${limit.name} of ${limit.owner}`}
                onEdit={() => openDialog(<LimitForm limit={limit} />)}
                onDelete={() => lift(limit)}
              />
            ),
          },
        ]}
        empty={
          <Empty icon="limit" title="No limits">
            <p>A limit keeps one leaking application from using up the connections, channels or queues of all.</p>
          </Empty>
        }
      />
    </Page>
  );
}
