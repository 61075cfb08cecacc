import { messageOf } from "../api/client";
import { refreshAll } from "../api/poll";
import { Store, useStore } from "../lib/store";
import { Button } from "./Button";
import { Icon } from "./Icon";

interface Toast {
  id: number;
  text: string;
  failed: boolean;
}

const toasts = new Store<Toast[]>([]);
let lastId = 0;

const dismiss = (id: number) => toasts.set(toasts.get().filter((other) => other.id !== id));

/** A failure stays until it is dismissed. */
export function toast(text: string, failed = false) {
  const id = ++lastId;
  toasts.set([...toasts.get().slice(-2), { id, text, failed }]);
  if (!failed) setTimeout(() => dismiss(id), 5000);
}

/** Reports on a change that needs no question first. */
export function report(change: Promise<unknown>, done: string) {
  change
    .then(
      () => toast(done),
      (error: unknown) => toast(messageOf(error), true),
    )
    .finally(refreshAll);
}

export function Toasts() {
  return (
    <div class="toasts" role="status">
      {useStore(toasts).map(({ id, text, failed }) => (
        <div key={id} class={`toast ${failed ? "critical" : "good"}`}>
          <Icon name={failed ? "critical" : "check"} />
          <span>{text}</span>
          <Button small tone="quiet" icon="close" label="Dismiss" onClick={() => dismiss(id)} />
        </div>
      ))}
    </div>
  );
}
