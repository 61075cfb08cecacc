// Shows what a policy would match, by the broker's own regular expressions.
import { get, messageOf } from "../../api/client";
import { firstPage, maxPageSize } from "../../api/lists";
import { usePoll } from "../../api/poll";
import type { Policy } from "../../api/types";
import { Badge } from "../../components/Text";
import { useDebounced } from "../../lib/debounce";
import { count, plural } from "../../lib/format";
import { scoped } from "../../lib/links";
import type { Target } from "../../settings/catalogue";
import { type AnyPolicy, listPath } from "./policy";

interface Props {
  draft: Pick<AnyPolicy, "vhost" | "name" | "pattern" | "priority" | "operator">;
  targets: Target[];
}

interface Candidate {
  name: string;
  type: Target;
  policy?: string;
  operator_policy?: string;
}

const namesShown = 24;

async function loadMatches({ draft: { vhost, pattern, operator }, targets }: Props, signal: AbortSignal) {
  // The API's search ignores case, and a policy does not.
  const query = { name: `(?-i)${pattern}`, use_regex: true, disable_stats: true, columns: "name,type,policy,operator_policy" };
  const search = (list: string, wanted: boolean) =>
    wanted ? firstPage<Candidate>(scoped(list, vhost), maxPageSize, query, signal) : undefined;
  const [policies, queues, exchanges] = await Promise.all([
    get<Policy[]>(listPath(operator, vhost), signal),
    search(
      "queues",
      targets.some((target) => target !== "exchange"),
    ),
    search("exchanges", targets.includes("exchange") && !operator),
  ]);
  return {
    policies,
    matches: [
      ...(queues?.items.filter(({ type }) => targets.includes(type)) ?? []),
      ...(exchanges?.items.filter(({ name }) => name !== "") ?? []),
    ],
    partial: [queues, exchanges].some((page) => page && page.items.length < page.filtered_count),
  };
}

export function PolicyPreview(props: Props) {
  const { draft, targets } = props;
  const key = useDebounced(JSON.stringify([draft.vhost, draft.pattern, draft.operator, targets]));
  const { data, error } = usePoll(key, (signal) => loadMatches(props, signal), { every: 0, keep: true });
  const effect = (match: Candidate) => {
    const rival = data?.policies.find(
      ({ name }) => name !== draft.name && name === (draft.operator ? match.operator_policy : match.policy),
    );
    if (!rival) return null;
    const loses = rival.priority > draft.priority || (rival.priority === draft.priority && rival.name < draft.name);
    return <Badge tone={loses ? undefined : "warning"}>{loses ? `stays with ${rival.name}` : `replaces ${rival.name}`}</Badge>;
  };
  return (
    <section class="preview" aria-label="What it matches" aria-live="polite">
      <strong>
        {error
          ? messageOf(error).replace("name is not", "The pattern is not").replace("(?-i)", "")
          : data
            ? `Matches ${data.partial ? "at least " : ""}${plural(data.matches.length, "name")} now`
            : "Looking…"}
      </strong>
      {data && data.matches.length > 0 && (
        <ul class="chips">
          {data.matches.slice(0, namesShown).map((match) => (
            <li key={`${match.type} ${match.name}`}>
              <code>{match.name}</code> {effect(match)}
            </li>
          ))}
          {data.matches.length > namesShown && <li>and {count(data.matches.length - namesShown)} more</li>}
        </ul>
      )}
    </section>
  );
}
