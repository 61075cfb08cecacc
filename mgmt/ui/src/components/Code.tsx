import type { ComponentChildren } from "preact";
import { Button } from "./Button";
import { Scroller } from "./Scroller";
import { toast } from "./Toasts";

/** Browsers offer the clipboard only over HTTPS and on localhost. */
export function CopyButton({ text, label }: { text: string; label: string }) {
  if (!window.isSecureContext) return null;
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => toast("Copied"),
      () => toast("The browser did not allow copying.", true),
    );
  return <Button small tone="quiet" icon="copy" label={label} onClick={copy} />;
}

/** Shows children, or else the text that it copies. */
export function Code({ label, text, children }: { label: string; text: string; children?: ComponentChildren }) {
  return (
    <div class="code">
      <Scroller label={label}>
        <pre>{children ?? text}</pre>
      </Scroller>
      <CopyButton text={text} label={`Copy ${label.toLowerCase()}`} />
    </div>
  );
}
