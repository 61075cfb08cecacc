import { post } from "../../api/client";
import type { Queue } from "../../api/types";
import { FormDialog } from "../../components/Dialog";
import { Input, useFields } from "../../components/Fields";
import { NameInput } from "../../components/Pickers";
import { plural } from "../../lib/format";
import { queuePath } from "../../lib/links";
import { outcomeOf, type Progress } from "./Transfers";

interface Props {
  kind: "move" | "redrive";
  queue: Queue;
  /** None stands for all that are ready. */
  ids: string[];
  after: () => void;
}

export function Transfer({ kind, queue, ids, after }: Props) {
  const [{ destination, limit }, bind] = useFields({ destination: "", limit: "" });
  const verb = kind === "move" ? "Move" : "Redrive";
  const start = async () => {
    const which = ids.length > 0 ? { ids } : { count: limit ? Number(limit) : undefined };
    const progress = await post<Progress>(`${queuePath(queue)}/${kind}?wait=2`, {
      ...which,
      destination: destination || undefined,
    });
    if (progress.state === "failed" || (progress.state === "done" && progress.skipped > 0)) throw new Error(outcomeOf(progress));
    after();
    return progress.state === "running" ? `${verb} started` : outcomeOf(progress);
  };
  return (
    <FormDialog title={`${verb} ${plural(ids.length || (queue.messages_ready ?? 0), "message")}?`} action={verb} onSubmit={start}>
      <p>
        {kind === "redrive" && "Each dead letter goes back to the queue that it died in, and to no other. "}A message leaves this
        queue only once its target has it.
        {ids.length === 0 && <strong> This takes all ready messages, whatever the search shows.</strong>}
      </p>
      {kind === "move" && <NameInput of="queues" vhost={queue.vhost} label="To queue" required {...bind("destination")} />}
      {ids.length === 0 && (
        <Input
          label="At most"
          type="number"
          min={1}
          placeholder="All"
          help="Try a few first, to see that consumers now cope with them."
          {...bind("limit")}
        />
      )}
    </FormDialog>
  );
}
