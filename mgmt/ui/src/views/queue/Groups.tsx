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
import { queuePath } from "../../lib/links";
import { type Position, PositionFields, positionQuery } from "./Position";

const groupPath = (stream: Ref, group: StreamGroup) => `${queuePath(stream)}/groups/${encodeURIComponent(group.name)}`;

function Reset({ stream, group }: { stream: Ref; group: StreamGroup }) {
  const [position, setPosition] = useState<Position>({ from: "first", text: "" });
  const reset = () => put(groupPath(stream, group), positionQuery(position)).then(() => `Reset “${group.name}”`);
  return (
    <FormDialog danger title={`Reset group “${group.name}”?`} action="Reset group" onSubmit={reset}>
      <p>
        It is at offset <strong>{count(group.offset)}</strong>, with {plural(group.lag, "message")} to go. Moving it back delivers
        messages again. Moving it forward skips messages that its members will never get.
      </p>
      <PositionFields label="Move to" end="next" value={position} onChange={setPosition} />
    </FormDialog>
  );
}

function forget(stream: Ref, group: StreamGroup) {
  ask({
    title: `Delete group “${group.name}”?`,
    action: "Delete",
    consequence: `Its position, offset ${count(group.offset)}, will be lost. A consumer that uses the name again starts where its own x-stream-offset says.`,
    run: () => remove(groupPath(stream, group)),
    done: `Deleted group “${group.name}”`,
  });
}

export function Groups({ stream }: { stream: Ref }) {
  const groups = useGet<StreamGroup[]>(`${queuePath(stream)}/groups`);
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
              { label: "Members", kind: "number", minor: true, cell: ({ consumers }) => <Count value={consumers} /> },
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
