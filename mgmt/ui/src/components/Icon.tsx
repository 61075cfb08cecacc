const shapes = {
  overview: "M2 10h3.5l2.5-6 4 12 2.5-6H18",
  queue: "M3 5h14M3 10h14M3 15h9",
  exchange: "M2 10h5l4-5h6M7 10l4 5h6M15 3l2 2-2 2M15 13l2 2-2 2",
  map: "M2 8h5v4H2zM13 3h5v4h-5zM13 13h5v4h-5zM7 10h3M13 5h-3v10h3",
  connection: "M7 2v4M13 2v4M5 6h10v3a5 5 0 0 1-10 0zM10 14v4",
  channel: "M3 7h13l-3-3M17 13H4l3 3",
  consumer: "M10 2v9M6.5 7.5 10 11l3.5-3.5M3 12v5h14v-5",
  cluster: "M3 3h14v6H3zM3 11h14v6H3zM6 6h.1M6 14h.1",
  user: "M10 3a3.2 3.2 0 1 0 .01 0M3.5 17a6.5 5 0 0 1 13 0",
  key: "M6.5 10a3.5 3.5 0 1 0 .01 0M9 11l8-8M14 6l2.5 2.5",
  vhost: "M10 2l7 4v8l-7 4-7-4V6zM3 6l7 4 7-4M10 10v8",
  policy: "M3 6h8M15 6h2M3 14h2M9 14h8M13 4a2 2 0 1 0 .01 0M7 12a2 2 0 1 0 .01 0",
  limit: "M4 16a8 8 0 1 1 12 0M10 11l3-4",
  file: "M5 2h7l4 4v12H5zM12 2v4h4M8 11h5M8 14h5",
  search: "M9 3a6 6 0 1 0 .01 0M13.5 13.5 17 17",
  plus: "M10 4v12M4 10h12",
  close: "M5 5l10 10M15 5 5 15",
  check: "M4 10.5l4 4 8-9",
  warning: "M10 3l8 14H2zM10 8.5v3.5M10 14.5v.1",
  critical: "M7 2h6l5 5v6l-5 5H7l-5-5V7zM10 6v5M10 14v.1",
  info: "M10 2a8 8 0 1 0 .01 0M10 9.5V14M10 6.5v.1",
  next: "M8 5l5 5-5 5",
  back: "M12 5l-5 5 5 5",
  up: "M10 15V5M6 9l4-4 4 4",
  down: "M10 5v10M6 11l4 4 4-4",
  pause: "M7 4v12M13 4v12",
  play: "M6 4l10 6-10 6z",
  send: "M18 2 2 8.5l6.5 3 3 6.5zM18 2l-9.5 9.5",
  trash: "M3 5h14M8 5V3h4v2M5 5l1 12h8l1-12",
  undo: "M7 3 3 7l4 4M3 7h9a5 5 0 0 1 0 10H8",
  copy: "M7 7h10v10H7zM13 7V3H3v10h4",
  refresh: "M17 3v4h-4M16.5 7A7 7 0 1 0 17 11",
  moon: "M17 11.5A7.3 7.3 0 1 1 8.5 3a6 6 0 0 0 8.5 8.5",
  sun: "M10 6.5a3.5 3.5 0 1 0 .01 0M10 1.5v2M10 16.5v2M1.5 10h2M16.5 10h2M4 4l1.4 1.4M14.6 14.6 16 16M4 16l1.4-1.4M14.6 5.4 16 4",
  exit: "M8 3H3v14h5M8 10h10M14 6l4 4-4 4",
  menu: "M3 5h14M3 10h14M3 15h14",
};

export type IconName = keyof typeof shapes;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={shapes[name]} />
    </svg>
  );
}
