// A browser may refuse storage. The UI then works, and forgets.

export function recall(key: string): string | null {
  try {
    return localStorage.getItem(`warren.${key}`);
  } catch {
    return null;
  }
}

export function remember(key: string, value: string) {
  try {
    localStorage.setItem(`warren.${key}`, value);
  } catch {
    // See above.
  }
}
