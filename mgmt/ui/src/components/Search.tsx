import type { Bound } from "./Fields";
import { Icon } from "./Icon";

export function Search({ label, value, onChange }: { label: string } & Bound<string>) {
  return (
    <div class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        autocapitalize="off"
        spellcheck={false}
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </div>
  );
}
