// One action on many objects.
import { messageOf } from "../api/client";
import { forEach } from "../api/lists";
import { count } from "../lib/format";
import { Name } from "./Text";

/** Goes on past failures, and then throws an error that names the first few. */
export async function actOnAll<T extends { name: string }>(items: T[], act: (item: T) => Promise<unknown>) {
  const failures = await forEach(items, act);
  if (failures.length === 0) return;
  if (items.length === 1) throw failures[0]?.error;
  const reasons = failures.slice(0, 3).map(({ item, error }) => `${item.name}: ${messageOf(error)}`);
  throw new Error(`${count(items.length - failures.length)} done, ${count(failures.length)} failed. ${reasons.join(" ")}`);
}

const namesShown = 8;

export function NameList({ names }: { names: string[] }) {
  return (
    <ul>
      {names.slice(0, namesShown).map((name, i) => (
        <li key={i}>
          <Name>{name}</Name>
        </li>
      ))}
      {names.length > namesShown && <li>and {count(names.length - namesShown)} more</li>}
    </ul>
  );
}
