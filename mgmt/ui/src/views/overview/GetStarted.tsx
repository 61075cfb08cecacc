import { useState } from "preact/hooks";
import { identity } from "../../api/client";
import type { Overview } from "../../api/types";
import { Button, Segments } from "../../components/Button";
import { Code } from "../../components/Code";
import { openDialog } from "../../components/Dialog";
import { Card } from "../../components/Page";
import { CreateQueue } from "../queues/CreateQueue";

const programs = {
  Python: (url: string) => `import pika  # pip install pika

connection = pika.BlockingConnection(pika.URLParameters("${url}"))
channel = connection.channel()
channel.confirm_delivery()
channel.queue_declare("hello", durable=True, arguments={"x-queue-type": "quorum"})
channel.basic_publish("", "hello", b"Hello, Warren")
connection.close()`,
  "Node.js": (url: string) => `import amqp from "amqplib"; // npm install amqplib

const connection = await amqp.connect("${url}");
const channel = await connection.createConfirmChannel();
await channel.assertQueue("hello", { arguments: { "x-queue-type": "quorum" } });
channel.sendToQueue("hello", Buffer.from("Hello, Warren"));
await channel.waitForConfirms();
await connection.close();`,
};

function connectionURL({ listeners, node }: Overview): string {
  const listener = listeners.find((other) => other.node === node && other.protocol.startsWith("amqp"));
  const user = encodeURIComponent(identity.get()?.name ?? "");
  return `${listener?.protocol === "amqp/ssl" ? "amqps" : "amqp"}://${user}:PASSWORD@${location.hostname}:${listener?.port ?? 5672}/`;
}

export function GetStarted({ overview }: { overview: Overview }) {
  const [language, setLanguage] = useState<keyof typeof programs>("Python");
  const url = connectionURL(overview);
  return (
    <Card
      padded
      title="Send your first message"
      about="There are no queues yet. Any RabbitMQ client works as it is."
      actions={
        <Button tone="primary" icon="plus" onClick={() => openDialog(<CreateQueue />)}>
          Create a queue
        </Button>
      }
    >
      <h3>1. Connect, with your password in place of PASSWORD</h3>
      <Code label="Connection URL" text={url} />
      <div class="section-head">
        <h3>2. Publish</h3>
        <Segments
          label="Language"
          value={language}
          options={[
            ["Python", "Python"],
            ["Node.js", "Node.js"],
          ]}
          onChange={setLanguage}
        />
      </div>
      <Code label="Example program" text={programs[language](url)} />
    </Card>
  );
}
