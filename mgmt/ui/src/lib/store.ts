import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside the component tree. `useStore` re-renders its caller when the value changes. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(private value: T) {}

  get(): T {
    return this.value;
  }

  set(value: T) {
    if (Object.is(value, this.value)) return;
    this.value = value;
    for (const listener of [...this.listeners]) listener();
  }

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(() => store.get());
  useLayoutEffect(() => {
    const update = () => setSeen(() => store.get());
    update();
    return store.subscribe(update);
  }, [store]);
  return store.get();
}
