import { post } from "../../api/client";
import { useGet } from "../../api/poll";
import { may } from "../../api/session";
import type { BrokerNode, Cluster, RaftGroup } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { Card, Page } from "../../components/Page";
import { Loaded, Notice } from "../../components/States";
import { type Column, Table } from "../../components/Table";
import { Badge, Count, None } from "../../components/Text";
import { count, plural } from "../../lib/format";
import { electionFindings, toleratedLag, upgradeFindings } from "../overview/findings";
import { NodeCard } from "./NodeCard";

function replicaOf(group: RaftGroup, node: string) {
  const replica = group.members?.find((member) => member.node === node);
  if (!replica) return <None />;
  if (!replica.online) return <Badge tone="critical">Down</Badge>;
  if (node === group.leader) return <Badge tone="accent">Leader</Badge>;
  if (replica.role !== "voter")
    return (
      <Badge tone="warning">
        {replica.role}, {count(replica.lag)} behind
      </Badge>
    );
  if (replica.lag > toleratedLag) return <Badge tone="warning">{count(replica.lag)} behind</Badge>;
  return <None>{replica.lag === 0 ? "In step" : `${count(replica.lag)} behind`}</None>;
}

function Shards({ cluster: { nodes, topology, shards } }: { cluster: Cluster }) {
  const columns: Column<RaftGroup>[] = [
    {
      label: "Raft group",
      cell: ({ name, leader }) => (
        <>
          <span class="row-name">{name}</span> {!leader && <Badge tone="critical">No leader</Badge>}
        </>
      ),
    },
    { label: "Queues", kind: "number", cell: (group) => (group === topology ? <None /> : <Count value={group.queues} />) },
    { label: "Term", kind: "number", minor: true, cell: ({ term }) => count(term) },
    ...nodes.map(({ name }) => ({ label: name, cell: (group: RaftGroup) => replicaOf(group, name) })),
  ];
  return (
    <Card title="Shards" about="Quorum queues and streams share these replicated logs. Lag is counted in log entries.">
      <Table label="Shards" rows={[topology, ...(shards ?? [])]} columns={columns} rowKey={({ name }) => name} empty={null} />
    </Card>
  );
}

function rebalance() {
  ask({
    title: "Rebalance the cluster?",
    action: "Rebalance",
    harmless: true,
    consequence:
      "Replicas and leaders are spread evenly over the nodes. Nothing is lost, but a queue stalls for a moment when its leader moves.",
    run: () => post("cluster/rebalance"),
    done: "Rebalancing",
  });
}

export function ClusterPage() {
  const polled = useGet<Cluster>("cluster");
  const stats = useGet<BrokerNode[]>("nodes");
  const members = polled.data?.nodes ?? [];
  const running = members.filter(({ state }) => state === "running").length;
  return (
    <Page
      title="Cluster"
      about={
        polled.data &&
        `${count(running)} of ${plural(members.length, "node")} running · Feature level ${polled.data.feature_level}`
      }
      actions={may("administrator") && members.length > 1 && <Button onClick={rebalance}>Rebalance</Button>}
    >
      <Loaded from={polled}>
        {(cluster) => (
          <>
            {electionFindings(cluster.waiting).map(({ kind, severity, title, detail }) => (
              <Notice key={kind} tone={severity}>
                <strong>{title}.</strong> {detail}
              </Notice>
            ))}
            {upgradeFindings(cluster).map(({ kind, severity, title, detail }) => (
              <Notice key={kind} tone={severity}>
                <strong>{title}.</strong> {detail} Until then, what the new level adds is refused, and queues behave as before.
              </Notice>
            ))}
            <div class="columns nodes">
              {members.map((member) => (
                <NodeCard
                  key={member.name}
                  member={member}
                  node={stats.data?.find(({ name }) => name === member.name)}
                  behind={cluster.nodes_behind?.includes(member.name) ?? false}
                  alone={members.length === 1}
                />
              ))}
            </div>
            <Shards cluster={cluster} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
