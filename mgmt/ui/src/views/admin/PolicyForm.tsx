import { put, refuseIfListed } from "../../api/client";
import { may } from "../../api/session";
import { FormDialog } from "../../components/Dialog";
import { Checkbox, Input, Select, useFields } from "../../components/Fields";
import { Pairs, pairsOf, tableOf } from "../../components/Pairs";
import { useVHostField } from "../../components/Pickers";
import { Notice } from "../../components/States";
import { allSettings, settingNamed } from "../../settings/catalogue";
import { SettingsFields } from "../../settings/SettingsFields";
import { type Texts, tableFrom, textOf } from "../../settings/values";
import { PolicyPreview } from "./PolicyPreview";
import { type AnyPolicy, listPath, policyPath, reaches } from "./policy";

/** Setting one of these can remove messages, or whole queues, that exist already. */
const trimming = ["max-length", "max-length-bytes", "message-ttl", "max-age", "expires"];

export function PolicyForm({ policy, ...props }: { policy?: AnyPolicy; vhost?: string }) {
  const entries = Object.entries(policy?.definition ?? {});
  const [form, bind] = useFields({
    vhost: policy?.vhost ?? props.vhost ?? "",
    name: policy?.name ?? "",
    pattern: policy?.pattern ?? "",
    applyTo: policy?.["apply-to"] ?? "queues",
    priority: String(policy?.priority ?? 0),
    operator: policy?.operator ?? false,
    texts: Object.fromEntries(
      entries.flatMap(([key, value]) =>
        allSettings.filter((setting) => setting.key === key).map((setting) => [key, textOf(setting, value)]),
      ),
    ) as Texts,
    others: pairsOf(Object.fromEntries(entries.filter(([key]) => !settingNamed(key)))),
  });
  const [vhost, vhostField] = useVHostField(bind("vhost"), Boolean(policy));
  const { name, pattern, operator, texts } = form;
  const targets = reaches[form.applyTo]?.targets ?? [];
  // A key that the policy has stays in the form even if it acts on none of the targets.
  const settings = allSettings.filter(
    (setting) =>
      (setting.policyOf.some((target) => targets.includes(target)) && (!operator || setting.operator)) ||
      entries.some(([key]) => key === setting.key),
  );
  const save = async () => {
    const definition = { ...tableOf(form.others), ...tableFrom(settings, texts) };
    if (Object.keys(definition).length === 0) throw new Error("A policy needs at least one setting.");
    if (!policy) await refuseIfListed(listPath(operator, vhost), name);
    await put(policyPath({ operator, vhost, name }), {
      pattern,
      "apply-to": form.applyTo,
      priority: Number(form.priority),
      definition,
    });
    return `Saved policy “${name}”`;
  };
  return (
    <FormDialog wide title={policy ? `Edit policy “${name}”` : "Create a policy"} action="Save policy" onSubmit={save}>
      <div class="field-grid">
        <Input label="Name" required readOnly={Boolean(policy)} {...bind("name")} />
        {vhostField}
        <Input
          label="Pattern"
          required={!policy}
          help="A regular expression. It matches anywhere in a name, unless it starts with ^."
          {...bind("pattern")}
        />
        <Select
          label="Applies to"
          options={Object.entries(reaches).map(([value, reach]) => [value, reach?.label ?? value] as const)}
          {...bind("applyTo")}
        />
        <Input label="Priority" type="number" required {...bind("priority")} />
        {!policy && may("administrator") && (
          <Checkbox label="Operator policy" help="Caps what arguments and other policies set." {...bind("operator")} />
        )}
      </div>
      {(pattern !== "" || policy) && (
        <PolicyPreview draft={{ vhost, name, pattern, operator, priority: Number(form.priority) }} targets={targets} />
      )}
      <SettingsFields settings={settings} vhost={vhost} {...bind("texts")} />
      <Pairs noun="key" {...bind("others")} />
      {settings.some(({ key }) => trimming.includes(key) && texts[key]) && (
        <Notice tone="warning">
          Limits and expiry act at once on the messages that are queued now. What does not fit is dead-lettered or lost.
        </Notice>
      )}
    </FormDialog>
  );
}
