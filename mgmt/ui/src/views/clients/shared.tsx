// What the views of connections, channels and consumers have in common.
import { identity, orMissing, request } from "../../api/client";
import { may } from "../../api/session";
import type { Peer } from "../../api/types";
import { Button } from "../../components/Button";
import { actOnAll, NameList } from "../../components/bulk";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Input, useFields } from "../../components/Fields";
import { Badge } from "../../components/Text";
import { plural } from "../../lib/format";
import { path } from "../../lib/url";

export const clientsPath = (list: "connections" | "channels", vhost?: string) => (vhost ? path`vhosts/${vhost}/${list}` : list);

/** What the client calls itself, or else its address. */
export const clientName = (peer: Peer) => peer.user_provided_name ?? `${peer.peer_host}:${peer.peer_port}`;

export function ClientState({ state }: { state: string }) {
  if (state === "running") return null;
  return (
    <Badge tone={state === "blocked" ? "critical" : "warning"}>
      {state === "blocked" ? "Blocked by an alarm" : state === "blocking" ? "Blocked if it publishes" : state}
    </Badge>
  );
}

interface Closable {
  name: string;
  user: string;
  user_provided_name?: string;
}

interface Props {
  connections: Closable[];
  after?: () => void;
}

function Close({ connections, after }: Props) {
  const [{ reason }, bind] = useFields({ reason: "" });
  const what = plural(connections.length, "connection");
  const close = async () => {
    // A header holds bytes, so the reason is sent as its UTF-8.
    const headers = { "X-Reason": String.fromCharCode(...new TextEncoder().encode(reason.slice(0, 200))) };
    await actOnAll(connections, ({ name }) => request("DELETE", path`connections/${name}`, { headers }).catch(orMissing));
    after?.();
    return `Closed ${what}`;
  };
  return (
    <FormDialog
      danger
      title={`Close ${what}?`}
      action={connections.length === 1 ? "Close connection" : "Close connections"}
      onSubmit={close}
    >
      <div class="prose">
        <p>
          All channels and consumers end with their connection. Unacknowledged messages are requeued, and exclusive queues are
          deleted with their messages. Most clients reconnect by themselves.
        </p>
        <NameList names={connections.map(({ name, user_provided_name }) => user_provided_name ?? name)} />
      </div>
      <Input label="Reason" help="The client is told this." {...bind("reason")} />
    </FormDialog>
  );
}

/** Only an administrator may close what belongs to another user. */
export function CloseButton({ small, ...props }: Props & { small?: boolean }) {
  if (!may("administrator") && props.connections.some(({ user }) => user !== identity.get()?.name)) return null;
  return (
    <Button small={small} tone="danger" onClick={() => openDialog(<Close {...props} />)}>
      {props.connections.length === 1 ? "Close connection" : "Close connections"}
    </Button>
  );
}
