import { recall, remember } from "./preferences";
import { Store } from "./store";

const system = matchMedia("(prefers-color-scheme: dark)");
const wanted = () => recall("theme") || (system.matches ? "dark" : "light");

export const theme = new Store(wanted());

function apply(name: string) {
  document.documentElement.dataset.theme = name;
  theme.set(name);
}

apply(wanted());
system.addEventListener("change", () => apply(wanted()));

/** Choosing what the system has goes back to following the system. */
export function toggleTheme() {
  const next = theme.get() === "dark" ? "light" : "dark";
  remember("theme", (next === "dark") === system.matches ? "" : next);
  apply(next);
}
