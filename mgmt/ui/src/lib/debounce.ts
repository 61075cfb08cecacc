import { useEffect, useState } from "preact/hooks";

/** Follows value once it has stood still for a moment, so that typing does not cause a request for each key. */
export function useDebounced<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 200);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
