import { get, put, remove } from "../../api/client";
import { useGet, usePoll } from "../../api/poll";
import type { Permission, TopicPermission, User } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Input, useFields } from "../../components/Fields";
import { FilteredTable } from "../../components/FilteredTable";
import { Page } from "../../components/Page";
import { NameInput, useVHostField, VHostFilter } from "../../components/Pickers";
import { Empty, Notice } from "../../components/States";
import { None } from "../../components/Text";
import { useRoute } from "../../lib/router";
import { path } from "../../lib/url";
import { RowActions } from "./RowActions";

/** With an exchange, it is a topic permission. */
type Grant = Permission | TopicPermission;

const exchangeOf = (grant: Partial<Grant>) => ("exchange" in grant ? grant.exchange : undefined);
const keyOf = (grant: Partial<Grant>) => JSON.stringify([grant.user, grant.vhost, exchangeOf(grant)]);

async function loadGrants(signal: AbortSignal): Promise<Grant[]> {
  const lists = await Promise.all(["permissions", "topic-permissions"].map((list) => get<Grant[]>(list, signal)));
  return lists.flat().sort((a, b) => a.user.localeCompare(b.user));
}

export function PermissionForm({ editing, ...given }: Partial<Permission & TopicPermission> & { editing?: boolean }) {
  const [form, bind] = useFields({ user: "", vhost: "", exchange: "", configure: ".*", write: ".*", read: ".*", ...given });
  const [vhost, vhostField] = useVHostField(bind("vhost"), editing);
  const users = useGet<User[]>("users?columns=name", { every: 0 }).data?.map(({ name }) => name);
  const grants = usePoll("grants", loadGrants, { every: 0 }).data;
  const topic = given.exchange !== undefined;
  const { user, exchange, configure, write, read } = form;
  const replaces =
    !editing && grants?.some((grant) => keyOf(grant) === keyOf(topic ? { user, vhost, exchange } : { user, vhost }));
  const save = async () => {
    await put(
      path`${topic ? "topic-permissions" : "permissions"}/${vhost}/${user}`,
      topic ? { exchange, write, read } : { configure, write, read },
    );
    return `Saved the permissions of “${user}”`;
  };
  return (
    <FormDialog title={topic ? "Limit routing keys" : "Grant access"} action="Save" onSubmit={save}>
      <div class="field-grid">
        <Input label="User" required readOnly={editing} suggestions={users ?? []} {...bind("user")} />
        {vhostField}
      </div>
      {topic && (
        <NameInput of="exchanges" vhost={vhost} label="Topic exchange" required readOnly={editing} {...bind("exchange")} />
      )}
      <p class="help">
        Each is a regular expression over {topic ? "routing keys" : "the names of queues and exchanges"}. <code>.*</code> allows
        all, an empty one allows none, and <code>^orders\.</code> allows those that start so.
      </p>
      {!topic && <Input label="Configure" help="Declare and delete." {...bind("configure")} />}
      <Input
        label="Write"
        help={topic ? "The keys that they may publish with." : "Publish to an exchange, and bind a queue."}
        {...bind("write")}
      />
      <Input
        label="Read"
        help={topic ? "The keys that they may bind with." : "Consume, browse and purge a queue, and bind from an exchange."}
        {...bind("read")}
      />
      {replaces && <Notice tone="warning">This replaces the patterns that they have there now.</Notice>}
    </FormDialog>
  );
}

function revoke(grant: Grant) {
  const { user, vhost } = grant;
  const exchange = exchangeOf(grant);
  ask({
    title: exchange === undefined ? `Revoke the access of “${user}”?` : `Lift the key limits of “${user}”?`,
    action: exchange === undefined ? "Revoke" : "Lift",
    consequence:
      exchange === undefined
        ? `They will no longer be able to use virtual host “${vhost}”.`
        : `They will be able to use any routing key on “${exchange}”.`,
    run: () =>
      remove(
        exchange === undefined
          ? path`permissions/${vhost}/${user}`
          : path`topic-permissions/${vhost}/${user}/${exchange || "amq.default"}`,
      ),
    done: `Changed the permissions of “${user}”`,
  });
}

const pattern = (text: string) =>
  text === ".*" ? "Everything" : text === "" || text === "^$" ? <None>Nothing</None> : <code>{text}</code>;

export function Permissions() {
  const { vhost = "" } = useRoute().query;
  const grants = usePoll(vhost, async (signal) => (await loadGrants(signal)).filter((grant) => !vhost || grant.vhost === vhost));
  return (
    <Page
      title="Permissions"
      actions={
        <>
          <Button onClick={() => openDialog(<PermissionForm vhost={vhost} exchange="" />)}>Limit routing keys</Button>
          <Button tone="primary" icon="plus" onClick={() => openDialog(<PermissionForm vhost={vhost} />)}>
            Grant access
          </Button>
        </>
      }
    >
      <FilteredTable
        label="Permissions"
        from={grants}
        rowKey={keyOf}
        textOf={keyOf}
        filters={<VHostFilter />}
        columns={[
          { label: "User", cell: ({ user }) => <span class="row-name">{user}</span> },
          {
            label: "Virtual host",
            cell: (grant) => (
              <>
                {grant.vhost}
                {"exchange" in grant && <small>Routing keys on {grant.exchange}</small>}
              </>
            ),
          },
          { label: "Configure", cell: (grant) => ("configure" in grant ? pattern(grant.configure) : <None />) },
          { label: "Write", cell: ({ write }) => pattern(write) },
          { label: "Read", cell: ({ read }) => pattern(read) },
          {
            label: "Actions",
            kind: "actions",
            cell: (grant) => (
              <RowActions
                name={`${grant.user} on ${exchangeOf(grant) ?? grant.vhost}`}
                onEdit={() => openDialog(<PermissionForm editing {...grant} />)}
                onDelete={() => revoke(grant)}
              />
            ),
          },
        ]}
        empty={<Empty icon="key" title="Nobody has access" />}
      />
    </Page>
  );
}
