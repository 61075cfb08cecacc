// A place in a stream, as a person gives it and as the API takes it.
import { type Bound, Input, Select } from "../../components/Fields";

export interface Position {
  from: "first" | "last" | "next" | "offset" | "time";
  text: string;
}

export function positionQuery({ from, text }: Position): { offset?: string; timestamp?: number } {
  if (from === "time") return { timestamp: new Date(text).getTime() };
  return { offset: from === "offset" ? text : from };
}

interface Props extends Bound<Position> {
  label: string;
  /** Which of the two ways to name the stream's end is offered. */
  end: "last" | "next";
}

export function PositionFields({ label, end, value, onChange }: Props) {
  const text = { value: value.text, onChange: (typed: string) => onChange({ ...value, text: typed }), required: true };
  return (
    <>
      <Select
        label={label}
        options={[
          ["first", "The oldest message"],
          [end, end === "last" ? "The newest message" : "The end, skipping all"],
          ["offset", "An offset"],
          ["time", "A time"],
        ]}
        value={value.from}
        onChange={(from) => onChange({ from, text: "" })}
      />
      {value.from === "offset" && <Input label="Offset" type="number" min={0} {...text} />}
      {value.from === "time" && <Input label="Local time" type="datetime-local" {...text} />}
    </>
  );
}
