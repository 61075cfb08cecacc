// The parts that a view is laid out with.
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Icon } from "./Icon";
import type { Tone } from "./Text";

interface PageProps {
  title: string;
  parent?: { label: string; href: string };
  /** A line under the title. */
  about?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, parent, about, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${title} · Warren`;
  }, [title]);
  return (
    <>
      <header class="page-head">
        <div class="page-title">
          {parent && (
            <a class="crumb" href={parent.href}>
              <Icon name="back" />
              {parent.label}
            </a>
          )}
          <h1>{title}</h1>
          {about && <div class="about">{about}</div>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </header>
      {children}
    </>
  );
}

interface CardProps {
  title?: string;
  about?: string;
  actions?: ComponentChildren;
  /** Pads the content. A table runs to the edges instead. */
  padded?: boolean;
  children: ComponentChildren;
}

export function Card({ title, about, actions, padded, children }: CardProps) {
  return (
    <section class="card">
      {title && (
        <header class="card-head">
          <div>
            <h2>{title}</h2>
            {about && <p class="faint">{about}</p>}
          </div>
          {actions && <div class="actions">{actions}</div>}
        </header>
      )}
      {padded ? <div class="card-body">{children}</div> : children}
    </section>
  );
}

export function Tabs({
  current,
  tabs,
}: {
  current: string;
  tabs: { id: string; label: string; href: string; count?: string }[];
}) {
  return (
    <nav class="tabs" aria-label="Sections">
      {tabs.map(({ id, label, href, count }) => (
        <a key={id} href={href} aria-current={id === current ? "page" : undefined}>
          {label}
          {count && <span class="badge">{count}</span>}
        </a>
      ))}
    </nav>
  );
}

export const Stats = ({ children }: { children: ComponentChildren }) => <dl class="stats">{children}</dl>;

export function Stat({ label, value, note, tone }: { label: string; value: string; note?: ComponentChildren; tone?: Tone }) {
  return (
    <div class="stat">
      <dt>{label}</dt>
      <dd class={`value ${tone ?? ""}`}>{value}</dd>
      {note && <dd class="note">{note}</dd>}
    </div>
  );
}

/** Rows without a value are left out. */
export function Facts({ rows }: { rows: [string, ComponentChildren][] }) {
  return (
    <dl class="facts">
      {rows
        .filter(([, value]) => value !== undefined && value !== false && value !== "")
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
