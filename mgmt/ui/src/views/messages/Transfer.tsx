import { post } from "../../api/client";
import type { Queue } from "../../api/types";
import { FormDialog } from "../../components/Dialog";
import { Input, useFields } from "../../components/Fields";
import { NameInput } from "../../components/Pickers";
import { plural } from "../../lib/format";
import { queuePath } from "../../lib/links";
import { isParked, type Message } from "./message";
import { outcomeOf, type Progress } from "./Transfers";

interface Props {
  kind: "move" | "redrive";
  queue: Queue;
  /** None stands for all that are in the state. */
  messages: Message[];
  state?: "ready" | "parked";
  after: () => void;
}

export function Transfer({ kind, queue, messages, state = "ready", after }: Props) {
  const [{ destination, limit }, bind] = useFields({ destination: "", limit: "" });
  const verb = kind === "move" ? "Move" : "Redrive";
  const ids = messages.map(({ id }) => id);
  const states = ids.length > 0 ? messages.map((message) => (isParked(message) ? "parked" : "ready")) : [state];
  const total = ids.length || ((state === "parked" ? queue.messages_parked : queue.messages_ready) ?? 0);
  const what = plural(total, states.includes("ready") ? "message" : "parked message");
  const start = async () => {
    const which = ids.length > 0 ? { ids } : { state, count: limit ? Number(limit) : undefined };
    const progress = await post<Progress>(`${queuePath(queue)}/${kind}?wait=2`, {
      ...which,
      destination: destination || undefined,
    });
    if (progress.state === "failed" || (progress.state === "done" && progress.skipped > 0)) throw new Error(outcomeOf(progress));
    after();
    return progress.state === "running" ? `${verb} started` : outcomeOf(progress);
  };
  return (
    <FormDialog title={`${verb} ${what}?`} action={verb} onSubmit={start}>
      <p>
        {kind === "redrive" &&
          states.includes("ready") &&
          "Each dead letter goes back to the queue that it died in, and to no other. "}
        {kind === "redrive" &&
          states.includes("parked") &&
          "Each parked message goes to the back of this queue, with its failures forgotten. "}
        A message leaves its place only once its target has it. Nothing is pushed out of a full queue: what does not fit stays
        where it is.
        {ids.length === 0 && <strong> This takes all {state} messages, whatever the search shows.</strong>}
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
