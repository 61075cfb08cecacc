// Dialogs live outside the views, so no refresh can disturb what is typed in one.
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../api/client";
import { refreshAll } from "../api/poll";
import { Store, useStore } from "../lib/store";
import { Button } from "./Button";
import { Notice } from "./States";
import { toast } from "./Toasts";

const shown = new Store<VNode | null>(null);

export const openDialog = (dialog: VNode) => shown.set(dialog);
export const closeDialog = () => shown.set(null);
export const DialogHost = () => useStore(shown);

addEventListener("hashchange", closeDialog);

export function Dialog({ title, wide, children }: { title: string; wide?: boolean; children: ComponentChildren }) {
  const element = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    const opener = document.activeElement;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>(".dialog-body :is(input, select, textarea):not([readonly]):enabled")?.focus();
    return () => {
      dialog?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog ref={element} class={wide ? "wide" : ""} aria-labelledby={id} onCancel={closeDialog}>
      <div class="dialog-head">
        <h2 id={id}>{title}</h2>
        <Button tone="quiet" icon="close" label="Close" onClick={closeDialog} />
      </div>
      {children}
    </dialog>
  );
}

interface FormProps {
  title: string;
  /** The text of the button that submits. */
  action: string;
  /** Returns what to tell the user once the dialog has closed, or null to keep it open. */
  onSubmit: () => Promise<string | null>;
  danger?: boolean;
  wide?: boolean;
  disabled?: boolean;
  children: ComponentChildren;
}

export function FormDialog({ title, action, onSubmit, danger, wide, disabled, children }: FormProps) {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");
  const submit = async (event: Event) => {
    event.preventDefault();
    if (busy) return;
    const self = shown.get();
    setBusy(true);
    setError("");
    try {
      const done = await onSubmit();
      if (done !== null) {
        if (shown.get() === self) closeDialog();
        toast(done);
      }
    } catch (failure) {
      if (shown.get() === self) setError(messageOf(failure));
      else toast(messageOf(failure), true);
    }
    setBusy(false);
    refreshAll();
  };
  return (
    <Dialog title={title} wide={wide}>
      <form onSubmit={submit}>
        <div class="dialog-body">{children}</div>
        <div class="dialog-foot">
          {error && <Notice tone="critical">{error}</Notice>}
          <Button onClick={closeDialog}>Cancel</Button>
          <button type="submit" class={`button ${danger ? "destructive" : "primary"}`} disabled={disabled} aria-busy={busy}>
            {action}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
