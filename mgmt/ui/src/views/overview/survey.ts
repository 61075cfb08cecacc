// Finds the queues that may need attention without listing them all.
import { firstPage } from "../../api/lists";
import type { Queue } from "../../api/types";
import { distinct } from "./findings";

const perMeasure = 50;

/** Each is a way in which a queue can stand out. "down" and "minority" sort before "running". */
const measures = [
  "messages_ready",
  "messages_ready_details.rate",
  "oldest_message_age_ms",
  "messages_parked",
  "message_stats.dead_letter",
  "message_stats.dead_letter_details.rate",
  "message_stats.drop",
  "message_stats.refuse",
  "state",
];

const columns = [
  "name,vhost,type,state,paused,consumers,messages_parked,messages_ready,messages_ready_details,oldest_message_age_ms,drain_time_ms",
  ...["dead_letter", "drop", "refuse"].map((counter) => `message_stats.${counter},message_stats.${counter}_details`),
].join(",");

export async function survey(signal: AbortSignal): Promise<Queue[]> {
  const found: Queue[] = [];
  for (const sort of measures) {
    const query = {
      sort,
      sort_reverse: sort !== "state",
      columns,
      lengths_age: 120,
      lengths_incr: 10,
      msg_rates_age: 300,
      msg_rates_incr: 30,
    };
    const { items, total_count } = await firstPage<Queue>("queues", perMeasure, query, signal);
    found.push(...items);
    if (items.length === total_count) break;
  }
  return distinct(found);
}
