import type { Counter, Details, Flow } from "./types";

/** A time in Unix milliseconds, and a value. */
export type Point = [number, number];

export const rateOf = (flow: Flow | undefined, counter: Counter) => flow?.[`${counter}_details`]?.rate ?? 0;

/** A gauge's samples, oldest first. */
export function levels(details?: Details): Point[] {
  return (details?.samples ?? []).map(({ timestamp, sample }): Point => [timestamp, sample]).reverse();
}

/** A counter's change per second between its samples. A node that restarts counts from 0 again. */
export function rates(details?: Details): Point[] {
  const points = levels(details);
  return points.flatMap(([at, value], i): Point[] => {
    const before = points[i - 1];
    return before ? [[at, (Math.max(value - before[1], 0) * 1000) / (at - before[0])]] : [];
  });
}

/** A gauge's change per second. While it stands still, that of the last two minutes, so that a trickle shows. */
export function trendOf(value: number, details?: Details): number {
  const samples = details?.samples ?? [];
  const newest = samples[0]?.timestamp ?? 0;
  const then = samples.findLast(({ timestamp }) => timestamp >= newest - 120_000);
  if (details?.rate || !then || then.timestamp === newest) return details?.rate ?? 0;
  return ((value - then.sample) * 1000) / (newest - then.timestamp);
}

/** How much a counter has risen since about `age` milliseconds before its newest sample. */
export function riseOf(flow: Flow | undefined, counter: Counter, age: number): number {
  const samples = flow?.[`${counter}_details`]?.samples ?? [];
  const since = (samples[0]?.timestamp ?? 0) - age;
  const then = samples.findLast(({ timestamp }) => timestamp >= since);
  return Math.max((flow?.[counter] ?? 0) - (then?.sample ?? 0), 0);
}
