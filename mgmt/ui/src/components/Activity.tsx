// The pair of charts that the overview and a queue share.
import { levels, rateOf, rates } from "../api/stats";
import type { Counter, Depth, Flow } from "../api/types";
import { count, perSecond } from "../lib/format";
import { setQuery, useRoute } from "../lib/router";
import { Segments } from "./Button";
import { Chart, type Series } from "./Chart";

const useRange = () => (useRoute().query.range === "1h" ? "1h" : "10m");

/** The query that asks for the chosen range. Beyond ten minutes, the broker keeps a sample a minute. */
export function useHistoryQuery() {
  const [age, step] = useRange() === "1h" ? [3600, 60] : [600, 5];
  return { lengths_age: age, lengths_incr: step, msg_rates_age: age, msg_rates_incr: step };
}

interface Props {
  depth: Depth;
  flow?: Flow;
  /** The counter that is drawn in red. */
  trouble: [Counter, string];
}

export function Activity({ depth, flow, trouble }: Props) {
  const rate = (counter: Counter, label: string, color: Series["color"]): Series => ({
    label,
    color,
    now: rateOf(flow, counter),
    // A queue that has had no traffic has no counters, and its depth gives the times of a flat line.
    points: flow ? rates(flow[`${counter}_details`]) : levels(depth.messages_details).map(([at]) => [at, 0]),
  });
  const level = (name: "messages_ready" | "messages_unacknowledged", label: string, color: Series["color"]): Series => ({
    label,
    color,
    now: depth[name] ?? 0,
    points: levels(depth[`${name}_details`]),
  });
  return (
    <section class="stack">
      <div class="section-head">
        <h2>Activity</h2>
        <Segments
          label="Time range"
          value={useRange()}
          options={[
            ["10m", "10 minutes"],
            ["1h", "1 hour"],
          ]}
          onChange={(range) => setQuery({ range })}
        />
      </div>
      <div class="columns">
        <Chart
          title="Messages per second"
          format={perSecond}
          series={[
            rate("publish", "Published", "blue"),
            rate("deliver_get", "Delivered", "green"),
            rate("redeliver", "Redelivered", "amber"),
            rate(...trouble, "red"),
          ]}
        />
        <Chart
          title="Messages queued"
          format={count}
          series={[level("messages_ready", "Ready", "violet"), level("messages_unacknowledged", "Unacknowledged", "amber")]}
        />
      </div>
    </section>
  );
}
