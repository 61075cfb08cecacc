import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { FormDialog, openDialog } from "./Dialog";
import { Input } from "./Fields";

interface Question<T> {
  title: string;
  action: string;
  /** Says what will be lost. */
  consequence: ComponentChildren;
  /** Text to type first, where messages would be lost for good. */
  typed?: string;
  /** Nothing is lost, so the button is not red. */
  harmless?: boolean;
  run: () => Promise<T>;
  done: string | ((result: T) => string);
}

function Confirm<T>({ title, action, consequence, typed, harmless, run, done }: Question<T>) {
  const [text, setText] = useState("");
  return (
    <FormDialog
      title={title}
      action={action}
      danger={!harmless}
      disabled={typed !== undefined && text.trim() !== typed}
      onSubmit={() => run().then((result) => (typeof done === "string" ? done : done(result)))}
    >
      <div class="prose">{consequence}</div>
      {typed !== undefined && <Input label={`Type “${typed}” to confirm`} value={text} onChange={setText} />}
    </FormDialog>
  );
}

export const ask = <T,>(question: Question<T>) => openDialog(<Confirm {...question} />);
