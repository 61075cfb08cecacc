// Goes to any queue, exchange or page by a part of its name.
import { useEffect, useState } from "preact/hooks";
import { firstPage } from "../api/lists";
import { usePoll } from "../api/poll";
import type { Ref } from "../api/types";
import { closeDialog, Dialog, openDialog } from "../components/Dialog";
import { Icon, type IconName } from "../components/Icon";
import { Search } from "../components/Search";
import { Empty, Loaded } from "../components/States";
import { useDebounced } from "../lib/debounce";
import { exchangeHref, queueHref } from "../lib/links";
import { allowed, sections } from "./sections";

interface Target {
  icon: IconName;
  label: string;
  note: string;
  href: string;
}

async function find(name: string, signal: AbortSignal): Promise<Target[]> {
  const pages = sections
    .filter((section) => allowed(section) && section.label.toLowerCase().includes(name.toLowerCase()))
    .map(({ id, icon, label }) => ({ icon, label, note: "Page", href: `#/${id}` }));
  if (name === "") return pages;
  const search = async (icon: "queue" | "exchange", href: (ref: Ref) => string) => {
    const { items } = await firstPage<Ref>(`${icon}s`, 7, { name, columns: "name,vhost", disable_stats: true }, signal);
    return items.map((ref) => ({ icon, label: ref.name, note: `${icon} in ${ref.vhost}`, href: href(ref) }));
  };
  return [...(await Promise.all([search("queue", queueHref), search("exchange", exchangeHref)])).flat(), ...pages];
}

function moveFocus(event: KeyboardEvent) {
  const stops = [...document.querySelectorAll<HTMLElement>(".jump-body input, .jump-body a")];
  const at = stops.indexOf(document.activeElement as HTMLElement);
  if (event.key === "ArrowDown") stops[at + 1]?.focus();
  else if (event.key === "ArrowUp") stops[at - 1]?.focus();
  else if (event.key === "Enter" && at === 0) stops[1]?.click();
  else return;
  event.preventDefault();
}

function Jump() {
  const [text, setText] = useState("");
  const name = useDebounced(text);
  const found = usePoll(name, (signal) => find(name, signal), { every: 0 });
  useEffect(() => {
    addEventListener("keydown", moveFocus);
    return () => removeEventListener("keydown", moveFocus);
  }, []);
  return (
    <Dialog title="Jump to">
      <div class="dialog-body jump-body">
        <Search label="Queue, exchange or page" value={text} onChange={setText} />
        <Loaded from={name === text ? found : {}}>
          {(targets) => (
            <nav aria-label="Matches">
              {targets.map(({ icon, label, note, href }) => (
                <a key={href} href={href} onClick={closeDialog}>
                  <Icon name={icon} />
                  <span class="grow">{label}</span>
                  <span class="faint">{note}</span>
                </a>
              ))}
              {targets.length === 0 && <Empty icon="search" title="Nothing has such a name" />}
            </nav>
          )}
        </Loaded>
      </div>
    </Dialog>
  );
}

export const openJump = () => openDialog(<Jump />);

export function useJumpShortcut() {
  useEffect(() => {
    const listen = (event: KeyboardEvent) => {
      const typing = event.target instanceof Element && event.target.matches("input, textarea, select");
      const wanted = event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !typing;
      if (!wanted || document.querySelector("dialog")) return;
      event.preventDefault();
      openJump();
    };
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, []);
}
