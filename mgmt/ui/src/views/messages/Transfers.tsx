// The progress of moves and redrives, whoever started them.
import { useEffect, useState } from "preact/hooks";
import { remove } from "../../api/client";
import { refreshAll, refreshInterval, useGet } from "../../api/poll";
import type { Ref } from "../../api/types";
import { Button } from "../../components/Button";
import { Notice } from "../../components/States";
import { report } from "../../components/Toasts";
import { clockTime, count, plural } from "../../lib/format";
import { queuePath } from "../../lib/links";

export interface Progress {
  id: string;
  kind: "move" | "redrive";
  destination?: string;
  user: string;
  state: "running" | "done" | "cancelled" | "failed";
  error?: string;
  total: number;
  moved: number;
  skipped: number;
  problems: { reason: string; count: number }[] | null;
  started_at: number;
}

export function outcomeOf({ kind, destination, state, moved, problems, error }: Progress): string {
  return [
    state === "cancelled" && "Stopped.",
    kind === "move" ? `Moved ${plural(moved, "message")} to “${destination}”.` : `Redrove ${plural(moved, "message")}.`,
    ...(problems ?? []).map((problem) => `${count(problem.count)} skipped: ${problem.reason}.`),
    error && `Failed: ${error}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function Transfers({ queue }: { queue: Ref }) {
  const list = `${queuePath(queue)}/transfers`;
  const [busy, setBusy] = useState(false);
  const { data = [] } = useGet<Progress[]>(list, { every: busy ? 1000 : refreshInterval });
  const running = data.some(({ state }) => state === "running");
  useEffect(() => {
    if (busy && !running) refreshAll();
    setBusy(running);
  }, [busy, running]);
  return (
    <>
      {data
        .filter(({ state }, i) => i === 0 || state === "running")
        .map((progress) => (
          <Notice
            key={progress.id}
            tone={
              progress.state === "running" ? "info" : progress.state === "done" && progress.skipped === 0 ? "good" : "warning"
            }
          >
            <div class="section-head">
              <span>
                {outcomeOf(progress)} Started by {progress.user} at {clockTime(progress.started_at)}.
              </span>
              {progress.state === "running" && (
                <span class="actions">
                  <progress aria-label="Progress" max={progress.total} value={progress.moved + progress.skipped} />
                  <Button small onClick={() => report(remove(`${list}/${encodeURIComponent(progress.id)}`), "Stopped")}>
                    Stop
                  </Button>
                </span>
              )}
            </div>
          </Notice>
        ))}
    </>
  );
}
