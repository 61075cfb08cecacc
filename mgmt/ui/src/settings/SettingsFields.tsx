import { useState } from "preact/hooks";
import { type Bound, Input, Select } from "../components/Fields";
import { NameInput } from "../components/Pickers";
import { Badge } from "../components/Text";
import { type Setting, settingGroups } from "./catalogue";
import { examples, isQuantity, type Texts } from "./values";

interface Props extends Bound<Texts> {
  settings: Setting[];
  vhost: string;
  /** "x-" for arguments. */
  prefix?: string;
}

function SettingField({ setting, vhost, prefix = "", value, onChange }: Props & { setting: Setting }) {
  const { key, label, help, kind } = setting;
  const field = {
    label,
    help,
    code: prefix + key,
    value: value[key] ?? "",
    onChange: (text: string) => onChange({ ...value, [key]: text }),
  };
  if (kind === "exchange") return <NameInput of="exchanges" vhost={vhost} {...field} />;
  if (kind === "flag")
    return (
      <Select
        options={[
          ["", "Not set"],
          ["true", "On"],
          ["false", "Off"],
        ]}
        {...field}
      />
    );
  if (Array.isArray(kind))
    return <Select options={[["", "Not set"], ...new Set([...kind, field.value].filter(Boolean))]} {...field} />;
  return <Input placeholder={isQuantity(kind) && kind !== "number" ? `Such as ${examples[kind]}` : undefined} {...field} />;
}

function Group({ title, ...props }: Props & { title: string }) {
  const set = props.settings.filter(({ key }) => props.value[key]).length;
  const [open, setOpen] = useState(set > 0);
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {title} {set > 0 && <Badge tone="accent">{set} set</Badge>}
      </summary>
      <div class="field-grid">
        {open && props.settings.map((setting) => <SettingField key={setting.key} setting={setting} {...props} />)}
      </div>
    </details>
  );
}

/** A field for each of the settings, with what it does. */
export function SettingsFields(props: Props) {
  return (
    <div class="accordion">
      {settingGroups.map(({ title, settings }) => {
        const offered = settings.filter((setting) => props.settings.includes(setting));
        return offered.length > 0 && <Group key={title} title={title} {...props} settings={offered} />;
      })}
    </div>
  );
}
