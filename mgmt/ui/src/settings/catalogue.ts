// The queue arguments and policy keys, in words. docs/queues.md and docs/policies.md are the reference.
import type { QueueType } from "../api/types";

export type Target = QueueType | "exchange";

export interface Setting {
  /** The policy key. The argument has "x-" in front. */
  key: string;
  label: string;
  help: string;
  /** A list is a choice of its words. */
  kind: "duration" | "bytes" | "number" | "text" | "exchange" | "flag" | string[];
  /** The types that take it as an argument, and those on which a policy sets it. */
  argumentOf: Target[];
  policyOf: Target[];
  /** An operator policy may set it. */
  operator?: boolean;
}

const queues: Target[] = ["classic", "quorum"];
const every: Target[] = [...queues, "stream"];
const of = (argumentOf: Target[], policyOf = argumentOf) => ({ argumentOf, policyOf });

export const settingGroups: { title: string; settings: Setting[] }[] = [
  {
    title: "Dead letters",
    settings: [
      {
        key: "dead-letter-exchange",
        label: "Dead-letter exchange",
        kind: "exchange",
        ...of(queues),
        help: "Where rejected, expired and overflowing messages go. Without one they are dropped, but those past the default delivery limit are parked. amq.default routes by queue name.",
      },
      {
        key: "dead-letter-routing-key",
        label: "Dead-letter routing key",
        kind: "text",
        ...of(queues),
        help: "Replaces the routing key of a dead letter, which otherwise keeps its own.",
      },
      {
        key: "delivery-limit",
        label: "Delivery limit",
        kind: "number",
        ...of(["quorum"], ["quorum", "stream"]),
        operator: true,
        help: "Failed deliveries allowed before a message is dead-lettered: 20 unless set, and -1 for no limit. With no dead-letter exchange, the default parks the message, and a limit set here drops it.",
      },
      {
        key: "nack-counts-as-failure",
        label: "Count a nack as a failure",
        kind: "flag",
        ...of([], ["quorum", "stream"]),
        operator: true,
        help: "A basic.nack with requeue counts toward the delivery limit, as in RabbitMQ 4.2 and older. Unless set, the node's configuration decides.",
      },
      {
        key: "dead-letter-strategy",
        label: "Dead-letter strategy",
        kind: ["at-most-once", "at-least-once"],
        ...of(["quorum"]),
        help: "at-least-once holds a dead letter while its target is missing or full. On a queue with a length limit, it needs reject-publish on overflow.",
      },
    ],
  },
  {
    title: "Size and expiry",
    settings: [
      {
        key: "max-length",
        label: "Maximum messages",
        kind: "number",
        ...of(queues),
        operator: true,
        help: "The most messages that may wait, with those scheduled for later. Unacknowledged and parked ones do not count.",
      },
      {
        key: "max-length-bytes",
        label: "Maximum size",
        kind: "bytes",
        ...of(every),
        operator: true,
        help: "The most bytes that may wait. A stream over it drops its oldest segment.",
      },
      {
        key: "overflow",
        label: "On overflow",
        kind: ["drop-head", "reject-publish", "reject-publish-dlx"],
        ...of(queues),
        operator: true,
        help: "drop-head, the default, gives up the oldest message. reject-publish refuses the new one, and -dlx also dead-letters it.",
      },
      {
        key: "message-ttl",
        label: "Message lifetime",
        kind: "duration",
        ...of(queues),
        operator: true,
        help: "A message that has waited this long is dead-lettered or dropped, even if it is parked.",
      },
      {
        key: "expires",
        label: "Delete when unused for",
        kind: "duration",
        ...of(queues),
        operator: true,
        help: "The queue goes, with its messages, parked ones too, after this long without a consumer, get, declare or scheduled message.",
      },
      {
        key: "max-age",
        label: "Maximum age",
        kind: "text",
        ...of(["stream"]),
        help: "Segments older than this are removed: a number and one of Y M D h m s, such as 7D.",
      },
      {
        key: "stream-max-segment-size-bytes",
        label: "Segment size",
        kind: "bytes",
        ...of(["stream"]),
        help: "The step in which retention removes messages: 500 MB unless set.",
      },
      {
        key: "stream-compaction-key",
        label: "Compaction header",
        kind: "text",
        ...of(["stream"]),
        help: "Of the messages with one value of this header, only the latest is kept.",
      },
    ],
  },
  {
    title: "Retries and timeouts",
    settings: [
      {
        key: "delayed-retry-type",
        label: "Delay retries of",
        kind: ["all", "failed", "returned", "disabled"],
        ...of(["quorum"], queues),
        help: "Which requeued messages wait first: failed ones (rejected, or the channel closed), returned ones (nacked), or all.",
      },
      {
        key: "delayed-retry-backoff",
        label: "Backoff",
        kind: ["linear", "exponential"],
        ...of(["quorum"], queues),
        help: "How the delay grows with each retry. Exponential doubles it, with jitter.",
      },
      {
        key: "delayed-retry-min",
        label: "First retry delay",
        kind: "duration",
        ...of(["quorum"], queues),
        help: "How long a message waits before its first retry.",
      },
      {
        key: "delayed-retry-max",
        label: "Longest retry delay",
        kind: "duration",
        ...of(["quorum"], queues),
        help: "The delay grows no further than this.",
      },
      {
        key: "consumer-timeout",
        label: "Consumer timeout",
        kind: "duration",
        ...of(["quorum"]),
        help: "A consumer that holds a message this long loses it and is cancelled.",
      },
      {
        key: "consumer-disconnected-timeout",
        label: "Wait for a lost node",
        kind: "duration",
        ...of(["quorum"]),
        help: "Extra time before the messages held through an unreachable node are offered again.",
      },
    ],
  },
  {
    title: "Order and duplicates",
    settings: [
      {
        key: "single-active-consumer",
        label: "Single active consumer",
        kind: "flag",
        ...of(queues, []),
        help: "One consumer at a time gets messages, and the next takes over when it goes.",
      },
      {
        key: "message-groups",
        label: "Ordered groups",
        kind: "flag",
        ...of(queues),
        help: "Messages with the same x-group-id header are delivered one at a time, in order.",
      },
      {
        key: "max-priority",
        label: "Highest priority",
        kind: "number",
        ...of(["classic"], []),
        help: "Turns on priorities from 0 to this, at most 255.",
      },
      {
        key: "priority-aging",
        label: "Priority ageing",
        kind: "duration",
        ...of(queues),
        help: "A waiting message gains one level for each such interval, so that none starves.",
      },
      {
        key: "deduplication-window",
        label: "Deduplication window",
        kind: "duration",
        ...of(queues),
        help: "A message whose key was seen this recently is confirmed and not queued again.",
      },
      {
        key: "deduplication-header",
        label: "Deduplication header",
        kind: "text",
        ...of(queues),
        help: "The header that holds that key. Without one it is the message id.",
      },
    ],
  },
  {
    title: "Replication",
    settings: [
      {
        key: "quorum-initial-group-size",
        label: "Replicas",
        kind: "number",
        ...of(["quorum"], []),
        help: "How many nodes keep a copy: 3 unless set, or every node of a smaller cluster.",
      },
      {
        key: "target-group-size",
        label: "Replicas of new queues",
        kind: "number",
        ...of([], ["quorum"]),
        operator: true,
        help: "How many nodes keep a copy of a quorum queue that is declared from now on.",
      },
      {
        key: "initial-cluster-size",
        label: "Stream replicas",
        kind: "number",
        ...of(["stream"]),
        help: "How many nodes keep a copy of a new stream: 3 unless set, or every node of a smaller cluster.",
      },
      {
        key: "queue-leader-locator",
        label: "Leader placement",
        kind: ["client-local", "balanced"],
        ...of(every),
        help: "Puts a new queue on the node that declared it, or spreads queues over the nodes.",
      },
    ],
  },
  {
    title: "Exchanges",
    settings: [
      {
        key: "alternate-exchange",
        label: "Alternate exchange",
        kind: "exchange",
        ...of([], ["exchange"]),
        help: "Gets the messages that match none of the exchange's bindings.",
      },
    ],
  },
];

export const allSettings = settingGroups.flatMap(({ settings }) => settings);
export const settingNamed = (key: string) => allSettings.find((setting) => setting.key === key);
