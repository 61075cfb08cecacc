import { get } from "../../api/client";
import type { Policy } from "../../api/types";
import { scoped } from "../../lib/links";
import type { Target } from "../../settings/catalogue";

export interface AnyPolicy extends Policy {
  operator: boolean;
}

/** The values of apply-to. */
export const reaches: Record<string, { label: string; targets: Target[] } | undefined> = {
  queues: { label: "Queues and streams", targets: ["classic", "quorum", "stream"] },
  quorum_queues: { label: "Quorum queues", targets: ["quorum"] },
  classic_queues: { label: "Classic queues", targets: ["classic"] },
  streams: { label: "Streams", targets: ["stream"] },
  exchanges: { label: "Exchanges", targets: ["exchange"] },
  all: { label: "Everything", targets: ["classic", "quorum", "stream", "exchange"] },
};

export const listPath = (operator: boolean, vhost?: string) => scoped(operator ? "operator-policies" : "policies", vhost);
export const policyPath = ({ operator, vhost, name }: Pick<AnyPolicy, "operator" | "vhost" | "name">) =>
  `${listPath(operator, vhost)}/${encodeURIComponent(name)}`;

export async function loadPolicies(vhost: string | undefined, signal: AbortSignal): Promise<AnyPolicy[]> {
  const load = async (operator: boolean) =>
    (await get<Policy[]>(listPath(operator, vhost), signal)).map((policy) => ({ ...policy, operator }));
  return (await Promise.all([load(false), load(true)])).flat();
}
