import { put } from "../../api/client";
import type { QueueType } from "../../api/types";
import { FormDialog } from "../../components/Dialog";
import { Checkbox, Choices, Input, useFields } from "../../components/Fields";
import { type Pair, Pairs, tableOf } from "../../components/Pairs";
import { useVHostField } from "../../components/Pickers";
import { queueHref, queuePath } from "../../lib/links";
import { navigate } from "../../lib/router";
import { allSettings } from "../../settings/catalogue";
import { SettingsFields } from "../../settings/SettingsFields";
import { type Texts, tableFrom } from "../../settings/values";

const types: { value: QueueType; label: string; help: string }[] = [
  { value: "quorum", label: "Quorum", help: "Replicated. A confirmed message survives the loss of a node." },
  { value: "classic", label: "Classic", help: "On one node, and unavailable while that node is down." },
  { value: "stream", label: "Stream", help: "A replicated log. Reading removes nothing, so it can be replayed." },
];

export function CreateQueue(props: { vhost?: string }) {
  const [form, bind] = useFields({
    vhost: props.vhost ?? "",
    name: "",
    type: "quorum" as QueueType,
    durable: true,
    autoDelete: false,
    texts: {} as Texts,
    others: [] as Pair[],
  });
  const [vhost, vhostField] = useVHostField(bind("vhost"));
  const settings = allSettings.filter(({ argumentOf }) => argumentOf.includes(form.type));
  const classic = form.type === "classic";
  const create = async () => {
    const queue = { vhost, name: form.name };
    await put(queuePath(queue), {
      durable: form.durable || !classic,
      auto_delete: form.autoDelete && classic,
      arguments: { ...tableOf(form.others), ...tableFrom(settings, form.texts, "x-"), "x-queue-type": form.type },
    });
    navigate(queueHref(queue));
    return `Queue “${form.name}” is ready`;
  };
  return (
    <FormDialog wide title="Create a queue" action="Create queue" onSubmit={create}>
      <div class="field-grid">
        <Input label="Name" required {...bind("name")} />
        {vhostField}
      </div>
      <Choices label="Type" options={types} {...bind("type")} />
      {classic && (
        <div class="field-grid">
          <Checkbox label="Durable" help="The queue and its persistent messages survive a restart." {...bind("durable")} />
          <Checkbox label="Auto-delete" help="The queue is deleted when its last consumer goes." {...bind("autoDelete")} />
        </div>
      )}
      <p class="help">
        All that follows is optional. Arguments are fixed for the queue's life: use a policy for what may need to change.
      </p>
      <SettingsFields settings={settings} vhost={vhost} prefix="x-" {...bind("texts")} />
      <Pairs noun="argument" {...bind("others")} />
    </FormDialog>
  );
}
