import type { Point } from "../api/stats";

/** The shape of a number's recent past, from zero up. */
export function Sparkline({ points }: { points: Point[] }) {
  const top = Math.max(...points.map(([, value]) => value));
  if (points.length < 2 || top <= 0) return null;
  const line = points.map(([, value], i) => `${(i * 72) / (points.length - 1)},${19 - (value / top) * 17}`).join(" ");
  return (
    <svg class="sparkline" viewBox="0 0 72 20" aria-hidden="true">
      <polygon points={`0,20 ${line} 72,20`} />
      <polyline points={line} />
    </svg>
  );
}
