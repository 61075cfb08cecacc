import { post } from "../../api/client";
import { FormDialog } from "../../components/Dialog";
import { Checkbox, Input, TextArea, useFields } from "../../components/Fields";
import { type Pair, Pairs, tableOf } from "../../components/Pairs";
import { layOut } from "../../lib/json";
import { exchangeLabel, exchangePath } from "../../lib/links";

/** With a queue, the message goes straight to it through the default exchange. */
export function Publish({ vhost, exchange, queue }: { vhost: string; exchange: string; queue?: string }) {
  const [form, bind] = useFields({
    key: queue ?? "",
    body: "",
    base64: false,
    persistent: true,
    headers: [] as Pair[],
    texts: {} as Record<string, string>,
  });
  const guessedType = form.base64
    ? "application/octet-stream"
    : /^\s*[[{]/.test(form.body) && layOut(form.body)
      ? "application/json"
      : "text/plain";
  const property = (name: string, label: string, placeholder?: string) => (
    <Input
      label={label}
      code={name}
      placeholder={placeholder}
      value={form.texts[name] ?? ""}
      onChange={(text) => bind("texts").onChange({ ...form.texts, [name]: text })}
    />
  );
  const publish = async () => {
    const headers = tableOf(form.headers);
    const { routed } = await post<{ routed: boolean }>(`${exchangePath({ vhost, name: exchange })}/publish`, {
      routing_key: form.key,
      payload: form.base64 ? form.body.replace(/\s/g, "") : form.body,
      payload_encoding: form.base64 ? "base64" : "string",
      properties: {
        content_type: guessedType,
        ...Object.fromEntries(Object.entries(form.texts).filter(([, text]) => text !== "")),
        delivery_mode: form.persistent ? 2 : 1,
        headers: Object.keys(headers).length > 0 ? headers : undefined,
      },
    });
    if (!routed) throw new Error("No queue took the message: nothing matches its routing key and headers.");
    return "Published, and confirmed by the broker";
  };
  return (
    <FormDialog wide title={`Publish to “${queue ?? exchangeLabel(exchange)}”`} action="Publish" onSubmit={publish}>
      {queue === undefined && <Input label="Routing key" {...bind("key")} />}
      <TextArea label="Body" {...bind("body")} />
      <div class="field-grid">
        <Checkbox
          label="Persistent"
          help="A classic queue keeps it through a restart. The other types always do."
          {...bind("persistent")}
        />
        <Checkbox label="Base64" help="The text above is decoded first, for a binary message." {...bind("base64")} />
      </div>
      <Pairs noun="header" {...bind("headers")} />
      <div class="accordion">
        <details>
          <summary>Properties</summary>
          <div class="field-grid">
            {property("content_type", "Content type", guessedType)}
            {property("message_id", "Message id")}
            {property("correlation_id", "Correlation id")}
            {property("reply_to", "Reply to")}
            {property("type", "Type")}
            {property("app_id", "Application")}
            {property("priority", "Priority")}
            {property("expiration", "Expires after", "Milliseconds")}
          </div>
        </details>
      </div>
    </FormDialog>
  );
}
