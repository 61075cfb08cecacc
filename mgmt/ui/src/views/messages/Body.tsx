import { useMemo, useState } from "preact/hooks";
import { Segments } from "../../components/Button";
import { Code } from "../../components/Code";
import { bytes } from "../../lib/format";
import { layOut } from "../../lib/json";
import { bodyOf, type Message, textOf } from "./message";

type Format = "JSON" | "Text" | "Hex";

/** Beyond this, JSON is indented but not coloured: an element for each token would stall the page. */
const maxColouredTokens = 10_000;

function hexDump(body: Uint8Array): string {
  const lines = [];
  for (let at = 0; at < body.length; at += 16) {
    const row = [...body.subarray(at, at + 16)];
    const digits = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${at.toString(16).padStart(6, "0")}  ${digits.padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

function Formatted({ message }: { message: Message }) {
  const [wanted, setWanted] = useState<Format>();
  const [body, text, tokens] = useMemo(() => {
    const text = textOf(message);
    return [bodyOf(message), text, text === null ? null : layOut(text)] as const;
  }, [message]);
  const formats: Format[] = [...(tokens ? ["JSON" as const] : []), ...(text === null ? [] : ["Text" as const]), "Hex"];
  const format = wanted ?? formats[0] ?? "Hex";
  const content = useMemo(() => {
    if (format === "Hex" || text === null)
      return (
        <div class="hex">
          <Code label="Body" text={hexDump(body)} />
        </div>
      );
    if (format === "Text" || !tokens) return <Code label="Body" text={text} />;
    const coloured = tokens.length <= maxColouredTokens;
    return (
      <Code label="Body" text={text}>
        {coloured
          ? tokens.map((token, i) =>
              token.kind === "layout" ? (
                token.text
              ) : (
                <span key={i} class={`json-${token.kind}`}>
                  {token.text}
                </span>
              ),
            )
          : tokens.map((token) => token.text).join("")}
      </Code>
    );
  }, [format, body, text, tokens]);
  return (
    <>
      <div class="section-head">
        <h3>
          Body{" "}
          <span class="faint">
            {body.length < message.payload_bytes && `the first ${bytes(body.length)} of `}
            {bytes(message.payload_bytes)}
          </span>
        </h3>
        <Segments label="Format" value={format} options={formats.map((name) => [name, name] as const)} onChange={setWanted} />
      </div>
      {content}
    </>
  );
}

export const Body = ({ message }: { message: Message }) =>
  message.payload_bytes === 0 ? <p class="faint">The body is empty.</p> : <Formatted message={message} />;
