import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { unreachableSince } from "../api/client";
import type { Identity } from "../api/types";
import { Button } from "../components/Button";
import { closeDialog, DialogHost } from "../components/Dialog";
import { Page } from "../components/Page";
import { Empty, Failure, Notice } from "../components/States";
import { Toasts } from "../components/Toasts";
import { clockTime } from "../lib/format";
import { useRoute } from "../lib/router";
import { useStore } from "../lib/store";
import { openJump, useJumpShortcut } from "./Jump";
import { Sidebar } from "./Sidebar";
import { allowed, sections } from "./sections";

function View({ segments: [id, ...rest] }: { segments: string[] }) {
  const [error] = useErrorBoundary(reportError);
  const section = sections.find((candidate) => candidate.id === id);
  if (error) return <Failure error={error} />;
  if (section && allowed(section)) return section.view(...rest);
  return (
    <Page title={section?.label ?? "Not found"}>
      <Empty
        icon={section ? "key" : "search"}
        title={section ? `This page needs the ${section.role} tag` : "There is no such page"}
      >
        <a href="#/">Go to the overview</a>
      </Empty>
    </Page>
  );
}

export function Shell({ user }: { user: Identity }) {
  const { segments } = useRoute();
  const since = useStore(unreachableSince);
  const [menuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  // The tabs of one object are one view, which keeps its data between them.
  const view = JSON.stringify(segments.slice(0, 3));
  useJumpShortcut();
  useEffect(() => closeDialog, []);
  useEffect(() => {
    setMenuOpen(false);
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [view]);
  return (
    <div class={`shell ${menuOpen ? "menu-open" : ""}`}>
      <header class="topbar">
        <button type="button" class="button skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        <a class="brand" href="#/">
          <img src="icon.svg" alt="" width={26} height={26} />
          Warren
        </a>
        <span class="actions">
          <Button tone="quiet" icon="search" label="Jump to" onClick={openJump} />
          <Button
            tone="quiet"
            icon={menuOpen ? "close" : "menu"}
            label={menuOpen ? "Close the menu" : "Menu"}
            onClick={() => setMenuOpen(!menuOpen)}
          />
        </span>
      </header>
      <Sidebar user={user} onChoose={() => setMenuOpen(false)} />
      <main ref={main} tabIndex={-1} class={since === null ? "" : "stale"}>
        {since !== null && (
          <div class="outage">
            <Notice tone="critical">
              <strong>The broker has not answered since {clockTime(since)}.</strong> What you see is from before then. Trying
              again every few seconds.
            </Notice>
          </div>
        )}
        <View key={view} segments={segments} />
      </main>
      <DialogHost />
      <Toasts />
    </div>
  );
}
