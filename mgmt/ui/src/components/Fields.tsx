import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";

export interface Bound<T> {
  value: T;
  onChange: (value: T) => void;
}

/** Holds a form's values. `bind(name)` gives the props that tie a field to one of them. */
export function useFields<T extends object>(initial: T) {
  const [values, setValues] = useState(initial);
  const bind = <K extends keyof T>(name: K): Bound<T[K]> => ({
    value: values[name],
    onChange: (value) => setValues((old) => ({ ...old, [name]: value })),
  });
  return [values, bind] as const;
}

interface Labelled {
  label: string;
  help?: ComponentChildren;
  /** The name that clients and the API know the field by. */
  code?: string;
}

type Control = (props: { id: string; "aria-describedby"?: string }) => ComponentChildren;

function Field({ label, help, code, children }: Labelled & { children: Control }) {
  const id = useId();
  return (
    <div class="field">
      <div class="field-label">
        <label for={id}>{label}</label>
        {code && <code class="faint">{code}</code>}
      </div>
      {children({ id, "aria-describedby": help ? `${id}-help` : undefined })}
      {help && (
        <p class="help" id={`${id}-help`}>
          {help}
        </p>
      )}
    </div>
  );
}

export interface InputProps extends Labelled, Bound<string> {
  type?: "text" | "password" | "number" | "datetime-local";
  placeholder?: string;
  required?: boolean;
  readOnly?: boolean;
  autocomplete?: "username" | "current-password" | "new-password";
  min?: number;
  suggestions?: string[];
}

export function Input({ label, help, code, onChange, suggestions, type = "text", autocomplete, ...rest }: InputProps) {
  return (
    <Field label={label} help={help} code={code}>
      {(props) => (
        <>
          <input
            {...props}
            {...rest}
            type={type as "text"}
            list={suggestions && `${props.id}-list`}
            autocomplete={autocomplete ?? "off"}
            autocapitalize="off"
            spellcheck={false}
            onInput={(event) => onChange(event.currentTarget.value)}
          />
          {suggestions && (
            <datalist id={`${props.id}-list`}>
              {suggestions.map((name) => (
                <option key={name} value={name} />
              ))}
            </datalist>
          )}
        </>
      )}
    </Field>
  );
}

export function TextArea({ value, onChange, ...labelled }: Labelled & Bound<string>) {
  return (
    <Field {...labelled}>
      {(props) => (
        <textarea {...props} rows={7} spellcheck={false} value={value} onInput={(event) => onChange(event.currentTarget.value)} />
      )}
    </Field>
  );
}

/** An option is its own text, or a value with its text. */
export type Option<T extends string = string> = T | readonly [T, string];

interface DropdownProps<T extends string> extends Bound<T> {
  options: readonly Option<T>[];
  disabled?: boolean;
  id?: string;
  "aria-label"?: string;
}

export function Dropdown<T extends string>({ options, onChange, ...rest }: DropdownProps<T>) {
  return (
    <select {...rest} onChange={(event) => onChange(event.currentTarget.value as T)}>
      {options.map((option) => {
        const [value, text] = typeof option === "string" ? [option, option] : option;
        return (
          <option key={value} value={value}>
            {text}
          </option>
        );
      })}
    </select>
  );
}

export function Select<T extends string>({ label, help, code, ...rest }: Labelled & DropdownProps<T>) {
  return (
    <Field label={label} help={help} code={code}>
      {(props) => <Dropdown {...props} {...rest} />}
    </Field>
  );
}

export function Checkbox({ label, help, value, onChange }: Labelled & Bound<boolean>) {
  const id = useId();
  return (
    <div class="check">
      <input
        id={id}
        type="checkbox"
        aria-describedby={help ? `${id}-help` : undefined}
        checked={value}
        onChange={(event) => onChange(event.currentTarget.checked)}
      />
      <label for={id}>{label}</label>
      {help && (
        <p class="help" id={`${id}-help`}>
          {help}
        </p>
      )}
    </div>
  );
}

interface ChoicesProps<T> extends Bound<T> {
  label: string;
  options: { value: T; label: string; help: string }[];
}

/** A choice in which each option needs a sentence. */
export function Choices<T extends string>({ label, options, value, onChange }: ChoicesProps<T>) {
  const name = useId();
  return (
    <fieldset>
      <legend>{label}</legend>
      <div class="choices">
        {options.map((option) => (
          <label key={option.value} class="choice">
            <input type="radio" name={name} checked={option.value === value} onChange={() => onChange(option.value)} />
            <strong>{option.label}</strong>
            <span class="help">{option.help}</span>
          </label>
        ))}
      </div>
    </fieldset>
  );
}
