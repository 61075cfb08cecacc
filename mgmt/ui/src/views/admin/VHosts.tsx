import { get, put, refuseIfListed, remove, request } from "../../api/client";
import { useGet } from "../../api/poll";
import type { Queue, VHost } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Checkbox, Input, Select, useFields } from "../../components/Fields";
import { FilteredTable } from "../../components/FilteredTable";
import { Page } from "../../components/Page";
import { Empty } from "../../components/States";
import { Badge, Count, None } from "../../components/Text";
import { plural } from "../../lib/format";
import { scoped } from "../../lib/links";
import { path, withQuery } from "../../lib/url";
import { parkedBesides } from "../queues/actions";
import { RowActions } from "./RowActions";

const defaultTypeOf = (vhost?: VHost) => (vhost?.default_queue_type === "undefined" ? "" : (vhost?.default_queue_type ?? ""));

function VHostForm({ vhost }: { vhost?: VHost }) {
  const wasProtected = vhost?.protected_from_deletion ?? false;
  const [form, bind] = useFields({
    name: vhost?.name ?? "",
    description: vhost?.description ?? "",
    type: defaultTypeOf(vhost),
    protect: wasProtected,
  });
  const save = async () => {
    const target = path`vhosts/${form.name}`;
    if (!vhost) await refuseIfListed("vhosts", form.name);
    await put(target, { description: form.description, default_queue_type: form.type, tags: vhost?.tags ?? [] });
    if (form.protect !== wasProtected) await request(form.protect ? "POST" : "DELETE", `${target}/deletion/protection`);
    return `Saved “${form.name}”`;
  };
  return (
    <FormDialog
      title={vhost ? `Edit “${vhost.name}”` : "Create a virtual host"}
      action={vhost ? "Save" : "Create virtual host"}
      onSubmit={save}
    >
      {!vhost && <Input label="Name" required {...bind("name")} />}
      <Input label="Description" {...bind("description")} />
      <Select
        label="Default queue type"
        help="For clients that declare a queue without naming a type."
        options={[["", "The node's default"], "quorum", "classic", "stream"]}
        {...bind("type")}
      />
      <Checkbox label="Protect from deletion" {...bind("protect")} />
    </FormDialog>
  );
}

async function deleteVHost({ name, messages = 0, uncounted_queues: uncounted }: VHost) {
  // A virtual host's own count leaves parked messages out. If they cannot be counted, the question says so.
  const parked = await get<Queue[]>(`${scoped("queues", name)}?columns=type,messages_parked`).then(
    parkedBesides,
    () => undefined,
  );
  const besides = parked === undefined ? " and any that are parked" : parked > 0 && ` and ${plural(parked, "parked message")}`;
  ask({
    title: `Delete virtual host “${name}”?`,
    action: "Delete",
    consequence: (
      <p>
        All its queues will be lost for good, with {uncounted && "at least "}
        <strong>
          {plural(messages, "message")}
          {besides}
        </strong>
        , and so will its exchanges, bindings, policies and permissions. Its connections will be closed.
      </p>
    ),
    typed: "delete",
    run: () => remove(path`vhosts/${name}`),
    done: `Deleted “${name}”`,
  });
}

export function VHosts() {
  return (
    <Page
      title="Virtual hosts"
      actions={
        <Button tone="primary" icon="plus" onClick={() => openDialog(<VHostForm />)}>
          Create a virtual host
        </Button>
      }
    >
      <FilteredTable
        label="Virtual hosts"
        from={useGet<VHost[]>("vhosts")}
        rowKey={({ name }) => name}
        textOf={({ name, description }) => `${name} ${description}`}
        columns={[
          {
            label: "Virtual host",
            cell: (vhost) => (
              <>
                <a class="row-name" href={withQuery("#/queues", { vhost: vhost.name })}>
                  {vhost.name}
                </a>{" "}
                {vhost.protected_from_deletion && <Badge>Protected</Badge>}{" "}
                {vhost.uncounted_queues && <Badge tone="warning">{plural(vhost.uncounted_queues, "queue")} not counted</Badge>}
                <small>{vhost.description}</small>
              </>
            ),
          },
          { label: "Default queue type", minor: true, cell: (vhost) => defaultTypeOf(vhost) || <None>The node's default</None> },
          { label: "Ready", kind: "number", cell: (vhost) => <Count value={vhost.messages_ready} /> },
          { label: "Unacked", kind: "number", minor: true, cell: (vhost) => <Count value={vhost.messages_unacknowledged} /> },
          {
            label: "Actions",
            kind: "actions",
            cell: (vhost) => (
              <RowActions
                name={vhost.name}
                onEdit={() => openDialog(<VHostForm vhost={vhost} />)}
                onDelete={() => deleteVHost(vhost)}
              />
            ),
          },
        ]}
        empty={<Empty icon="vhost" title="No virtual hosts" />}
      />
    </Page>
  );
}
