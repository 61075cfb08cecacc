import { type Query, withQuery } from "../lib/url";
import { get } from "./client";
import type { Paged } from "./types";

export const maxPageSize = 500;

/** The first page of a list that the broker filters and sorts. */
export function firstPage<T>(path: string, size: number, query: Query, signal?: AbortSignal) {
  return get<Paged<T>>(withQuery(path, { page: 1, page_size: size, ...query }), signal);
}

/** Runs act on each item, a few at a time, and returns those that failed. */
export async function forEach<T>(items: T[], act: (item: T) => Promise<unknown>) {
  const failures: { item: T; error: unknown }[] = [];
  const waiting = items.values();
  const work = async () => {
    for (const item of waiting) await act(item).catch((error: unknown) => failures.push({ item, error }));
  };
  await Promise.all([work(), work(), work(), work()]);
  return failures;
}
