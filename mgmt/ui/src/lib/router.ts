// Views are told apart by the URL's fragment, so the UI works below any path prefix.
import { Store, useStore } from "./store";
import { type Query, withQuery } from "./url";

export interface Route {
  /** The path as it stands in the URL. */
  path: string;
  segments: string[];
  query: Record<string, string | undefined>;
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function current(): Route {
  const [path = "", ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, segments: path.split("/").map(decode), query: Object.fromEntries(new URLSearchParams(rest.join("?"))) };
}

const route = new Store(current());
addEventListener("hashchange", () => route.set(current()));

export const useRoute = () => useStore(route);

export function navigate(href: string) {
  location.hash = href;
  // Without waiting for the event, so that the view of something just deleted does not load it again.
  route.set(current());
}

/** Changes the state of the present view, without a new entry in the browser's history. */
export function setQuery(changes: Query) {
  const { path, query } = current();
  history.replaceState(null, "", withQuery(`#/${path}`, { ...query, ...changes }));
  route.set(current());
}
