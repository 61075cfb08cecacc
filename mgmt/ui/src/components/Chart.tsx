import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Point } from "../api/stats";
import { clockTime, compact } from "../lib/format";
import { theme } from "../lib/theme";

export interface Series {
  label: string;
  /** One of the stylesheet's `.series-*` classes. */
  color: "blue" | "green" | "violet" | "amber" | "red";
  points: Point[];
  now: number;
}

interface Props {
  title: string;
  series: Series[];
  format: (value: number) => string;
}

const height = 190;

function align(series: Series[]): uPlot.AlignedData {
  const times = [...new Set(series.flatMap(({ points }) => points.map(([at]) => at)))].sort((a, b) => a - b);
  const columns = series.map(({ points }) => new Map(points)).map((byTime) => times.map((at) => byTime.get(at) ?? 0));
  return [times, ...columns];
}

/** Colours are read from the legend at each draw, so the stylesheet owns them in both themes. */
function options(figure: HTMLElement, lines: number, onCursor: (index: number | null) => void): uPlot.Options {
  const colorOf = (selector: string, i = 0) => getComputedStyle(figure.querySelectorAll(selector)[i] ?? figure).color;
  const axis = { stroke: () => colorOf(".legend"), font: `11px ${getComputedStyle(figure).fontFamily}`, ticks: { show: false } };
  return {
    width: 0,
    height,
    ms: 1,
    padding: [10, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 7 } },
    hooks: { setCursor: [(plot) => onCursor(plot.cursor.idx ?? null)] },
    scales: {
      x: { range: (_, min, max) => [Math.min(min, max - 60_000), max] },
      y: { range: (_, _min, max) => [0, Math.max(max * 1.12, 4)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: (_plot, _axis, min, max) => (max - min > 240_000 ? 44 : 80),
        grid: { show: false },
        values: (_, times, _axis, _space, step) => times.map((at) => clockTime(at, step < 60_000)),
      },
      {
        ...axis,
        size: 46,
        space: 36,
        grid: { width: 1, stroke: () => getComputedStyle(figure).borderTopColor },
        values: (_, values) => values.map(compact),
      },
    ],
    series: [
      {},
      ...Array.from({ length: lines }, (_, i) => ({
        width: 1.75,
        points: { show: false },
        // Only the first line is drawn when it is all zeros, so that an idle chart is not underlined in red.
        stroke: (plot: uPlot) => (i === 0 || [...(plot.data[i + 1] ?? [])].some(Boolean) ? colorOf(".swatch", i) : "transparent"),
        fill: i === 0 ? () => colorOf(".swatch").replace("rgb(", "rgba(").replace(")", ", 0.1)") : undefined,
      })),
    ],
  };
}

export function Chart({ title, series, format }: Props) {
  const figure = useRef<HTMLElement>(null);
  const area = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [cursor, setCursor] = useState<number | null>(null);
  const data = align(series);

  useLayoutEffect(() => {
    if (!figure.current || !area.current) return undefined;
    const target = area.current;
    const made = new uPlot({ ...options(figure.current, series.length, setCursor), width: target.clientWidth }, [[]], target);
    const observer = new ResizeObserver(() => made.setSize({ width: target.clientWidth, height }));
    observer.observe(target);
    const unsubscribe = theme.subscribe(() => made.redraw(false));
    plot.current = made;
    return () => {
      unsubscribe();
      observer.disconnect();
      made.destroy();
    };
  }, [series.length]);
  useLayoutEffect(() => plot.current?.setData(align(series)), [series]);

  const at = cursor === null ? undefined : data[0][cursor];
  return (
    <figure class="card chart" ref={figure}>
      <figcaption>
        <h3>
          {title} {at !== undefined && <span class="faint">at {clockTime(at)}</span>}
        </h3>
        <ul class="legend">
          {series.map(({ label, color, now }, i) => (
            <li key={label}>
              <span class={`swatch series-${color}`} />
              {label} <strong>{format(cursor === null ? now : (data[i + 1]?.[cursor] ?? now))}</strong>
            </li>
          ))}
        </ul>
      </figcaption>
      <div class="plot" ref={area} aria-hidden="true" />
    </figure>
  );
}
