// Fields whose options come from the broker.
import { firstPage } from "../api/lists";
import { useGet, usePoll } from "../api/poll";
import type { Ref, VHost } from "../api/types";
import { useDebounced } from "../lib/debounce";
import { scoped } from "../lib/links";
import { setQuery, useRoute } from "../lib/router";
import { type Bound, Dropdown, Input, type InputProps, Select } from "./Fields";

/** The names of the virtual hosts that the user can see, once they are known. */
export function useVHosts(): string[] | undefined {
  return useGet<VHost[]>("vhosts?columns=name&disable_stats=true", { every: 0 }).data?.map(({ name }) => name);
}

/** Narrows a list to one virtual host, if there are several. */
export function VHostFilter() {
  const names = useVHosts() ?? [];
  const { vhost = "" } = useRoute().query;
  if (names.length < 2 && !vhost) return null;
  return (
    <Dropdown
      aria-label="Virtual host"
      options={[["", "All virtual hosts"], ...names]}
      value={vhost}
      onChange={(name) => setQuery({ vhost: name, page: undefined })}
    />
  );
}

/** The virtual host that a form starts with, and the field that changes it. */
export function useVHostField(wanted: Bound<string>, fixed = false) {
  const names = useVHosts();
  const vhost = wanted.value || (names?.includes("/") === false ? (names[0] ?? "") : "/");
  const field = (
    <Select label="Virtual host" options={names ?? [vhost]} value={vhost} onChange={wanted.onChange} disabled={fixed} />
  );
  return [vhost, field] as const;
}

/** Suggests the names that hold what is typed, and takes any. */
export function NameInput({ of, vhost, ...input }: InputProps & { of: "queues" | "exchanges"; vhost: string }) {
  const name = useDebounced(input.value);
  const list = scoped(of, vhost);
  const found = usePoll(
    `${list} ${name}`,
    (signal) => firstPage<Ref>(list, 30, { name, columns: "name", disable_stats: true }, signal),
    { every: 0, keep: true },
  );
  return <Input {...input} suggestions={found.data?.items.map((item) => item.name).filter(Boolean) ?? []} />;
}
