import { useState } from "preact/hooks";
import { get } from "../../api/client";
import { useGet, usePoll } from "../../api/poll";
import { may } from "../../api/session";
import type { Cluster, DamageStatus, Overview } from "../../api/types";
import { Button } from "../../components/Button";
import { Icon } from "../../components/Icon";
import { Loaded } from "../../components/States";
import { Name } from "../../components/Text";
import { count, plural } from "../../lib/format";
import { Damage } from "./Damage";
import {
  alarmFindings,
  clusterFindings,
  type Finding,
  queueFindings,
  uncountedFindings,
  unroutableFindings,
  upgradeFindings,
} from "./findings";
import { survey } from "./survey";

const shownOfAKind = 3;

async function investigate(signal: AbortSignal): Promise<Finding[]> {
  const [queues, cluster] = await Promise.all([survey(signal), may("monitoring") ? get<Cluster>("cluster", signal) : undefined]);
  // By name, so that findings keep their places while their numbers move.
  const ofQueues = queues.sort((a, b) => a.name.localeCompare(b.name)).flatMap(queueFindings);
  return [...(cluster ? clusterFindings(cluster) : []), ...ofQueues];
}

function Findings({ findings }: { findings: Finding[] }) {
  const [all, setAll] = useState(false);
  const critical = findings.filter(({ severity }) => severity === "critical");
  const ordered = [...critical, ...findings.filter(({ severity }) => severity !== "critical")];
  const shown = ordered.filter(
    (finding) => all || ordered.filter(({ kind }) => kind === finding.kind).indexOf(finding) < shownOfAKind,
  );
  const tone = critical.length > 0 ? "critical" : findings.length > 0 ? "warning" : "good";
  return (
    <section class={`card attention ${tone}`}>
      <header>
        <span class={`dot ${tone}`} />
        <h2>
          {findings.length === 0
            ? "Nothing needs attention"
            : `${plural(findings.length, "thing needs", "things need")} attention`}
        </h2>
        {findings.length === 0 && <p>No alarms, stuck queues or lost messages in what you can see.</p>}
      </header>
      {shown.map(({ kind, severity, subject, title, detail, href }) => (
        <a key={`${kind} ${subject} ${href}`} class={`finding ${severity}`} href={href}>
          <Icon name={severity} />
          <strong>
            {subject !== undefined && <Name>{subject}</Name>} {title}
          </strong>
          <span class="faint">{detail}</span>
          <Icon name="next" />
        </a>
      ))}
      {shown.length < findings.length && (
        <div class="pager">
          <Button small onClick={() => setAll(true)}>
            Show {count(findings.length - shown.length)} more
          </Button>
        </div>
      )}
    </section>
  );
}

export function Attention({ overview }: { overview: Overview }) {
  // Each round sorts all queues several times, so a large broker is asked less often.
  const found = usePoll("attention", investigate, { every: overview.object_totals.queues > 5000 ? 20_000 : 5000 });
  const urgent = [...alarmFindings(overview), ...uncountedFindings(overview)];
  // These are shown even if the queues cannot be looked at.
  const from = urgent.length > 0 ? { ...found, data: found.data ?? [] } : found;
  const damage = useGet<DamageStatus>("damage").data;
  const damaged = damage && damage.losses.length + damage.waiting.length > 0;
  return (
    <>
      {damaged && <Damage {...damage} />}
      <Loaded from={from}>
        {(findings) => {
          const all = [...urgent, ...findings, ...unroutableFindings(overview), ...upgradeFindings(overview)];
          return damaged && all.length === 0 ? null : <Findings findings={all} />;
        }}
      </Loaded>
    </>
  );
}
