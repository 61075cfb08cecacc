import { useState } from "preact/hooks";
import { put, remove } from "../../api/client";
import { useGet } from "../../api/poll";
import type { Ref, StreamGroup } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Card } from "../../components/Page";
import { Empty, Loaded } from "../../components/States";
import { Table } from "../../components/Table";
import { Count, None } from "../../components/Text";
import { count, duration, plural } from "../../lib/format";
import { groupPath, parkedHref, queuePath } from "../../lib/links";
import { deleteForGroup, redriveForGroup } from "./groupParking";
import { type Position, PositionFields, positionQuery } from "./Position";

function Reset({ stream, group }: { stream: Ref; group: StreamGroup }) {
  const [position, setPosition] = useState<Position>({ from: "first", text: "" });
  const reset = () => put(groupPath(stream, group.name), positionQuery(position)).then(() => `Reset “${group.name}”`);
  return (
    <FormDialog danger title={`Reset group “${group.name}”?`} action="Reset group" onSubmit={reset}>
      <p>
        It is at offset <strong>{count(group.offset)}</strong>, with {plural(group.lag, "message")} to go. Moving it back delivers
        messages again. Moving it forward skips messages that its members will never get. An offset past the end of the stream is
        refused.
      </p>
      {group.messages_parked > 0 && (
        <p>
          It has {plural(group.messages_parked, "parked message")}. Those from the new position on are delivered again, and
          earlier ones stay parked.
        </p>
      )}
      <PositionFields label="Move to" end="next" value={position} onChange={setPosition} />
    </FormDialog>
  );
}

function forget(stream: Ref, group: StreamGroup) {
  const parked = group.messages_parked > 0 ? `, and so will its list of ${plural(group.messages_parked, "parked message")}` : "";
  ask({
    title: `Delete group “${group.name}”?`,
    action: "Delete",
    consequence: `Its position, offset ${count(group.offset)}, will be lost${parked}. A consumer that uses the name again starts where its own x-stream-offset says.`,
    run: () => remove(groupPath(stream, group.name)),
    done: `Deleted group “${group.name}”`,
  });
}

export function Groups({ stream }: { stream: Ref }) {
  const groups = useGet<StreamGroup[]>(`${queuePath(stream)}/groups`);
  const parkedActions = (group: StreamGroup) =>
    group.messages_parked > 0 && (
      <>
        <Button
          small
          icon="undo"
          label={`Redrive parked messages of ${group.name}`}
          onClick={() => redriveForGroup({ stream, group })}
        >
          Redrive parked
        </Button>
        <Button
          small
          tone="danger"
          label={`Delete parked messages of ${group.name}`}
          onClick={() => deleteForGroup({ stream, group })}
        >
          Delete parked
        </Button>
      </>
    );
  const actions = (group: StreamGroup) => (
    <>
      <Button small label={`Reset ${group.name}`} onClick={() => openDialog(<Reset stream={stream} group={group} />)}>
        Reset
      </Button>
      <Button
        small
        tone="quiet"
        icon="trash"
        label={`Delete ${group.name}`}
        disabled={group.consumers > 0}
        onClick={() => forget(stream, group)}
      />
    </>
  );
  return (
    <Card>
      <Loaded from={groups}>
        {(rows) => (
          <Table
            label="Consumer groups"
            rows={rows}
            rowKey={({ name }) => name}
            columns={[
              { label: "Group", cell: ({ name }) => <strong>{name}</strong> },
              { label: "Offset", kind: "number", minor: true, cell: ({ offset }) => count(offset) },
              { label: "Lag", kind: "number", cell: ({ lag }) => <Count value={lag} /> },
              {
                label: "Behind by",
                kind: "number",
                cell: ({ lag, lag_seconds }) => (lag > 0 ? duration(lag_seconds * 1000) : <None />),
              },
              { label: "Unacked", kind: "number", minor: true, cell: (group) => <Count value={group.messages_unacknowledged} /> },
              {
                label: "Parked",
                kind: "number",
                cell: (group) => <Count value={group.messages_parked} href={parkedHref(stream, group.name)} />,
              },
              { label: "Members", kind: "number", minor: true, cell: ({ consumers }) => <Count value={consumers} /> },
              { label: "Actions on parked messages", kind: "actions", minor: true, cell: parkedActions },
              { label: "Actions", kind: "actions", cell: actions },
            ]}
            empty={
              <Empty icon="consumer" title="No consumer groups">
                <p>
                  Consumers that pass the same <code>x-stream-group</code> share this stream, and the broker keeps their position.
                </p>
              </Empty>
            }
          />
        )}
      </Loaded>
    </Card>
  );
}
