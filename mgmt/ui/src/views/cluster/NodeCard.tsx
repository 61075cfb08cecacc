import { put, remove } from "../../api/client";
import { may } from "../../api/session";
import type { BrokerNode, Member } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { Card, Facts } from "../../components/Page";
import { Badge, type Tone } from "../../components/Text";
import { report } from "../../components/Toasts";
import { bytes, count, duration, plural } from "../../lib/format";
import { path } from "../../lib/url";
import { describeSkew } from "../overview/findings";

const states: Record<Member["state"], [string, Tone]> = {
  running: ["Running", "good"],
  awaited: ["Not started yet", "warning"],
  unreachable: ["Unreachable", "critical"],
  down: ["Down", "critical"],
  drained: ["Drained", "warning"],
  leaving: ["Leaving", "warning"],
};

/** A share of 1 is the limit. */
function Gauge({ label, share, alarm, text }: { label: string; share: number; alarm?: boolean; text: string }) {
  return (
    <div class={`gauge ${alarm ? "critical" : share > 0.8 ? "warning" : ""}`}>
      <span>
        {label} {alarm && <Badge tone="critical">Alarm</Badge>}
      </span>
      <span class="faint">{text}</span>
      <progress
        aria-label={`${label}, as a share of the way to its limit`}
        max={1}
        value={Number.isFinite(share) ? Math.min(Math.max(share, 0.01), 1) : 0}
      />
    </div>
  );
}

/** A node of the first release reports no budget. */
function Budget({ node: { mem_budget = 0, mem_budget_uses } }: { node: BrokerNode }) {
  if (!mem_budget_uses) return null;
  const used = mem_budget_uses.reduce((sum, use) => sum + use.used, 0);
  return (
    <>
      <Gauge label="Buffers" share={used / mem_budget} text={`${bytes(used)} of a budget of ${bytes(mem_budget)}`} />
      <details>
        <summary>Budget by kind</summary>
        {mem_budget_uses.map(({ kind, used, limit }) => (
          <Gauge key={kind} label={kind.replace("_", " ")} share={used / limit} text={`${bytes(used)} of ${bytes(limit)}`} />
        ))}
      </details>
    </>
  );
}

function Resources({ node }: { node: BrokerNode }) {
  const { mem_used = 0, mem_limit = 0, disk_free = -1, disk_free_limit = 0, fd_used = -1, fd_total = -1 } = node;
  return (
    <div class="card-body">
      <Gauge
        label="Memory"
        share={mem_used / mem_limit}
        alarm={node.mem_alarm}
        text={`${bytes(mem_used)}, alarm at ${bytes(mem_limit)}`}
      />
      <Gauge
        label="Disk"
        share={disk_free_limit / disk_free}
        alarm={node.disk_free_alarm}
        text={`${bytes(disk_free)} free, alarm at ${bytes(disk_free_limit)}`}
      />
      {fd_used >= 0 && fd_total > 0 && (
        <Gauge label="Open files" share={fd_used / fd_total} text={`${count(fd_used)} of ${count(fd_total)}`} />
      )}
      <Budget node={node} />
    </div>
  );
}

function Maintenance({ member: { name, state, classic_queues } }: { member: Member }) {
  const drained = path`cluster/nodes/${name}/drained`;
  if (state === "drained")
    return (
      <Button small onClick={() => report(remove(drained), `${name} is back in service`)}>
        Put back in service
      </Button>
    );
  const drain = () =>
    ask({
      title: `Drain ${name}?`,
      action: "Drain",
      consequence: `Its clients will be disconnected and its leaders moved to other nodes, so that it can be stopped. It keeps its replicas and its ${plural(classic_queues, "classic queue")}.`,
      run: () => put(drained),
      done: `Draining ${name}`,
    });
  return state === "running" ? (
    <Button small label={`Drain ${name}`} onClick={drain}>
      Drain
    </Button>
  ) : null;
}

interface Props {
  member: Member;
  node?: BrokerNode;
  /** It keeps the cluster's feature level from rising. */
  behind: boolean;
  alone: boolean;
}

export function NodeCard({ member, node, behind, alone }: Props) {
  const [state, tone] = states[member.state] ?? [member.state, "warning"];
  return (
    <Card
      title={member.name}
      about={member.address}
      actions={
        <>
          <Badge tone={tone}>{state}</Badge>
          {behind && <Badge tone="warning">Holds up the upgrade</Badge>}
          {may("administrator") && (!alone || member.state === "drained") && <Maintenance member={member} />}
        </>
      }
    >
      {node?.running && <Resources node={node} />}
      <Facts
        rows={[
          ["Shards", `Leads ${count(member.leads)} of ${count(member.replicas)}`],
          ["Classic queues", count(member.classic_queues)],
          ["Connections", node?.running && count(node.sockets_used)],
          ["Slowed for memory", !!node?.connections_slowed && plural(node.connections_slowed, "connection")],
          ["Sockets refused", !!node?.sockets_refused && `${count(node.sockets_refused)}, beyond ${count(node.sockets_total)}`],
          ["Up for", node?.uptime !== undefined && duration(node.uptime)],
          ["Clock", describeSkew(member)],
          ["Version", node?.warren_version],
          ["Supports", member.supported_feature_level > 0 && `Feature level ${member.supported_feature_level}`],
          ["Ports", node?.listeners?.map(({ protocol, port }) => `${protocol} ${port}`).join(", ")],
        ]}
      />
    </Card>
  );
}
