import { put } from "../../api/client";
import { FormDialog } from "../../components/Dialog";
import { Checkbox, Choices, Input, Select, useFields } from "../../components/Fields";
import { type Pair, Pairs, tableOf } from "../../components/Pairs";
import { NameInput, useVHostField } from "../../components/Pickers";
import { exchangeHref, exchangePath } from "../../lib/links";
import { navigate } from "../../lib/router";

const types = [
  { value: "direct", label: "Direct", help: "To the bindings with exactly the message's key." },
  { value: "topic", label: "Topic", help: "By patterns over the key's words, such as order.*.eu." },
  { value: "fanout", label: "Fanout", help: "To every binding." },
  { value: "headers", label: "Headers", help: "By the message's headers." },
  { value: "x-consistent-hash", label: "Consistent hash", help: "Spreads keys over weighted bindings." },
  { value: "x-modulus-hash", label: "Modulus hash", help: "Spreads keys evenly over fixed bindings." },
  { value: "x-delayed-message", label: "Delayed", help: "Holds a message for its x-delay header first." },
  { value: "x-local-random", label: "Local random", help: "To one queue on the publisher's node." },
];

export function CreateExchange(props: { vhost?: string }) {
  const [form, bind] = useFields({
    vhost: props.vhost ?? "",
    name: "",
    type: "direct",
    delayedType: "direct",
    alternate: "",
    durable: true,
    autoDelete: false,
    internal: false,
    others: [] as Pair[],
  });
  const [vhost, vhostField] = useVHostField(bind("vhost"));
  const delayed = form.type === "x-delayed-message";
  const create = async () => {
    const exchange = { vhost, name: form.name };
    await put(exchangePath(exchange), {
      type: form.type,
      durable: form.durable,
      auto_delete: form.autoDelete,
      internal: form.internal,
      arguments: {
        "alternate-exchange": form.alternate || undefined,
        "x-delayed-type": delayed ? form.delayedType : undefined,
        ...tableOf(form.others),
      },
    });
    navigate(exchangeHref(exchange));
    return `Exchange “${form.name}” is ready`;
  };
  return (
    <FormDialog wide title="Create an exchange" action="Create exchange" onSubmit={create}>
      <div class="field-grid">
        <Input label="Name" required {...bind("name")} />
        {vhostField}
      </div>
      <Choices label="Type" options={types} {...bind("type")} />
      {delayed && (
        <Select
          label="After the delay, route as"
          code="x-delayed-type"
          options={["direct", "topic", "fanout", "headers"]}
          {...bind("delayedType")}
        />
      )}
      <NameInput
        of="exchanges"
        vhost={vhost}
        label="Alternate exchange"
        help="Gets the messages that match no binding. Without one they are dropped or returned."
        {...bind("alternate")}
      />
      <div class="field-grid">
        <Checkbox label="Durable" help="Survives a restart." {...bind("durable")} />
        <Checkbox label="Auto-delete" help="Deleted with its last binding." {...bind("autoDelete")} />
        <Checkbox label="Internal" help="Takes messages from other exchanges, and none from clients." {...bind("internal")} />
      </div>
      <Pairs noun="argument" {...bind("others")} />
    </FormDialog>
  );
}
