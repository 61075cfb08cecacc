import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Store } from "../lib/store";
import { get } from "./client";

export const refreshInterval = 5000;

/** Why refreshes are held back, if they are. */
export const held = new Store<"paused" | "selecting" | null>(null);

document.addEventListener("selectionchange", () => {
  if (held.get() !== "paused") held.set(getSelection()?.isCollapsed === false ? "selecting" : null);
});

const refreshes = new Store(0);

/** Loads everything on the page again now, as after a change. */
export const refreshAll = () => refreshes.set(refreshes.get() + 1);

export interface Polled<T> {
  /** The latest answer. It stays when a later refresh fails. */
  data?: T;
  error?: unknown;
  /** The data belongs to an earlier key. */
  outdated?: boolean;
}

interface PollOptions {
  /** Milliseconds between refreshes. With 0, only a change or a failure loads again. */
  every?: number;
  /** Shows the last key's data while a new key loads, so that a search does not flicker. */
  keep?: boolean;
}

/** Calls load now, when key changes, and then in turns that never overlap. */
export function usePoll<T>(key: string, load: (signal: AbortSignal) => Promise<T>, options: PollOptions = {}): Polled<T> {
  const { every = refreshInterval, keep = false } = options;
  const [state, setState] = useState<Polled<T> & { key?: string }>({});
  const latest = useRef(load);
  latest.current = load;

  useLayoutEffect(() => {
    let controller = new AbortController();
    let timer = 0;
    const stop = () => {
      clearTimeout(timer);
      controller.abort();
    };
    const tick = () => {
      if (document.hidden || held.get()) timer = window.setTimeout(tick, 500);
      else void run();
    };
    const run = async () => {
      stop();
      controller = new AbortController();
      const { signal } = controller;
      let wait = every;
      try {
        const data = await latest.current(signal);
        if (!signal.aborted) setState({ key, data });
      } catch (error) {
        if (!signal.aborted) setState((old) => ({ key, error, data: old.key === key ? old.data : undefined }));
        wait = refreshInterval;
      }
      if (!signal.aborted && wait > 0) timer = window.setTimeout(tick, wait);
    };
    void run();
    const unsubscribe = refreshes.subscribe(run);
    return () => {
      unsubscribe();
      stop();
    };
  }, [key, every]);

  if (state.key === key) return state;
  return keep ? { data: state.data, outdated: true } : {};
}

export const useGet = <T>(path: string, options?: PollOptions) => usePoll(path, (signal) => get<T>(path, signal), options);
