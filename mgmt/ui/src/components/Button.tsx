import type { ComponentChildren } from "preact";
import { Icon, type IconName } from "./Icon";

interface Props {
  onClick: () => void;
  tone?: "primary" | "danger" | "quiet";
  icon?: IconName;
  /** Names a button whose text is missing or does not say what it acts on. */
  label?: string;
  small?: boolean;
  disabled?: boolean;
  children?: ComponentChildren;
}

export function Button({ onClick, tone, icon, label, small, disabled, children }: Props) {
  const classes = ["button", tone, small && "small", !children && "square"].filter(Boolean).join(" ");
  return (
    <button type="button" class={classes} aria-label={label} title={label} disabled={disabled} onClick={() => onClick()}>
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

interface SegmentsProps<T> {
  label: string;
  value: T;
  options: readonly (readonly [T, string])[];
  onChange: (value: T) => void;
}

/** A choice between a few ways to show something. */
export function Segments<T extends string>({ label, value, options, onChange }: SegmentsProps<T>) {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}
