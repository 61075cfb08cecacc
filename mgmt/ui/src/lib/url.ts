export type Query = Record<string, string | number | boolean | undefined>;

/** A template tag that escapes each value as one segment of a path. */
export function path(parts: TemplateStringsArray, ...names: (string | number)[]): string {
  return String.raw({ raw: parts }, ...names.map((name) => encodeURIComponent(name)));
}

/** Leaves out what is undefined, false or empty. */
export function withQuery(base: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== false && value !== "");
  if (given.length === 0) return base;
  return `${base}${base.includes("?") ? "&" : "?"}${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}
