// JSON handled so that no digit changes: a 64-bit id does not survive being a JavaScript number.

const raw = (JSON as { rawJSON?: (text: string) => unknown }).rawJSON;

/** Like JSON.parse, but where the browser allows, large integers stringify as they were written. */
export function parseExact(text: string): unknown {
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) => {
    const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
    return rounded && raw && context?.source ? raw(context.source) : value;
  });
}

export interface Token {
  kind: "key" | "string" | "literal" | "layout";
  text: string;
}

/** Deeper levels are not indented further, which bounds the output's size. */
const maxIndent = 32;

/** Indents JSON without interpreting it. Returns null if the text is not JSON. */
export function layOut(text: string): Token[] | null {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const words = text.match(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  let depth = 0;
  const newLine = (change: number) => {
    depth += change;
    return `\n${"  ".repeat(Math.min(depth, maxIndent))}`;
  };
  return words.map((word, i): Token => {
    if (word === "{" || word === "[") return { kind: "layout", text: word + newLine(1) };
    if (word === "}" || word === "]") return { kind: "layout", text: newLine(-1) + word };
    if (word === ",") return { kind: "layout", text: word + newLine(0) };
    if (word === ":") return { kind: "layout", text: ": " };
    if (word.startsWith('"')) return { kind: words[i + 1] === ":" ? "key" : "string", text: word };
    return { kind: "literal", text: word.replace(/\s/g, "") };
  });
}
