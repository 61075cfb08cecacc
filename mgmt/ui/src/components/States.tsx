// What stands in for data that is loading, absent or refused.
import type { ComponentChildren } from "preact";
import { ApiError, isMissing, messageOf } from "../api/client";
import { type Polled, refreshAll } from "../api/poll";
import { Button } from "./Button";
import { Icon, type IconName } from "./Icon";

export function Empty({ icon = "info", title, children }: { icon?: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Notice({ tone, children }: { tone: "info" | "warning" | "critical" | "good"; children: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === "critical" ? "alert" : "status"}>
      <Icon name={tone === "good" ? "check" : tone} />
      <div>{children}</div>
    </div>
  );
}

export function Loading() {
  return (
    <div class="loading" role="status" aria-label="Loading">
      <span />
      <span />
      <span />
    </div>
  );
}

export function Failure({ error }: { error: unknown }) {
  return (
    <Empty icon={isMissing(error) ? "search" : "warning"} title={isMissing(error) ? "Not found" : "This could not be loaded"}>
      <p role="alert">{messageOf(error)}</p>
      <Button icon="refresh" onClick={refreshAll}>
        Try again
      </Button>
    </Empty>
  );
}

/** Keeps showing the last data when a refresh fails, unless the object is gone. */
export function Loaded<T>({ from: { data, error }, children }: { from: Polled<T>; children: (data: T) => ComponentChildren }) {
  if (data === undefined || isMissing(error)) return error ? <Failure error={error} /> : <Loading />;
  const shownByShell = error instanceof ApiError && error.status === 0;
  return (
    <>
      {error !== undefined && !shownByShell && <Notice tone="warning">This is out of date. {messageOf(error)}</Notice>}
      {children(data)}
    </>
  );
}
