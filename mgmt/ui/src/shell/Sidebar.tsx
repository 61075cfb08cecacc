import { messageOf, unreachableSince } from "../api/client";
import { held, refreshAll, useGet } from "../api/poll";
import { logOut } from "../api/session";
import type { Identity, Overview } from "../api/types";
import { Button } from "../components/Button";
import { Icon } from "../components/Icon";
import { toast } from "../components/Toasts";
import { compact } from "../lib/format";
import { useRoute } from "../lib/router";
import { useStore } from "../lib/store";
import { theme, toggleTheme } from "../lib/theme";
import { withQuery } from "../lib/url";
import { openJump } from "./Jump";
import { allowed, sections } from "./sections";

function Liveness() {
  const hold = useStore(held);
  const lost = useStore(unreachableSince) !== null;
  const toggle = () => {
    held.set(hold === "paused" ? null : "paused");
    if (hold === "paused") refreshAll();
  };
  return (
    <div class="side-row">
      <span class={`dot ${lost ? "critical" : hold ? "warning" : "good"}`} />
      <span class="grow">
        {lost ? "No answer" : hold === "paused" ? "Updates paused" : hold ? "Held while you select" : "Live"}
      </span>
      <Button
        small
        tone="quiet"
        icon={hold === "paused" ? "play" : "pause"}
        label={hold === "paused" ? "Resume updates" : "Pause updates"}
        onClick={toggle}
      />
    </div>
  );
}

export function Sidebar({ user, onChoose }: { user: Identity; onChoose: () => void }) {
  const { segments, query } = useRoute();
  const dark = useStore(theme) === "dark";
  const { data } = useGet<Overview>("overview?columns=cluster_name,warren_version,object_totals,alarms");
  const totals = new Map(Object.entries(data?.object_totals ?? {}));
  const groups = [...new Set(sections.filter(allowed).map(({ group }) => group))];
  return (
    <aside class="sidebar">
      <button type="button" class="jump" onClick={openJump}>
        <Icon name="search" />
        <span class="grow">Jump to…</span>
        <kbd>/</kbd>
      </button>
      <nav aria-label="Main">
        {groups.map((group) => (
          <div key={group} class="nav-group">
            {group && <p>{group}</p>}
            {sections
              .filter((section) => section.group === group && allowed(section))
              .map(({ id, label, icon, scoped }) => (
                <a
                  key={id}
                  href={withQuery(`#/${id}`, { vhost: scoped && query.vhost })}
                  aria-current={id === segments[0] ? "page" : undefined}
                  onClick={onChoose}
                >
                  <Icon name={icon} />
                  <span class="grow">{label}</span>
                  {totals.has(id) && <span class="nav-count">{compact(totals.get(id) ?? 0)}</span>}
                  {id === "" && Boolean(data?.alarms?.length) && <span class="badge critical">Alarm</span>}
                </a>
              ))}
          </div>
        ))}
      </nav>
      <div class="side-foot">
        <Liveness />
        <div class="side-row">
          <span class="grow" title={user.tags.join(", ")}>
            <strong>{user.name}</strong>
          </span>
          <Button
            small
            tone="quiet"
            icon={dark ? "sun" : "moon"}
            label={dark ? "Use the light theme" : "Use the dark theme"}
            onClick={toggleTheme}
          />
          <Button
            small
            tone="quiet"
            icon="exit"
            label="Log out"
            onClick={() => logOut().catch((error: unknown) => toast(messageOf(error), true))}
          />
        </div>
        {data && (
          <p class="side-note" title={`Warren ${data.warren_version}`}>
            {data.cluster_name}
          </p>
        )}
      </div>
    </aside>
  );
}
