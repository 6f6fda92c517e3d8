// The light and the dark theme, and the colour of each subject.

import { addressed, followAddress, remember } from "./address.js";
import { button } from "./dom.js";

/** @import { Subject } from "./types" */

/** The number of `--series-N` in theme.css. */
const SERIES = 8;
/** @type {Record<string, string>} */
const KIND_COLOURS = {
  host_to_device: "upload",
  device_to_host: "download",
  device_to_device: "copy",
  host_to_host: "driver",
  fill: "copy",
  map: "download",
  unmap: "upload",
  migrate: "copy",
  page_fault: "wait",
  compile: "compile",
  wait: "wait",
  allocate: "memory",
  free: "memory",
};

/** @type {Record<string, string>} */
const CAUSE_COLOURS = {
  sync: "download",
  launch_overhead: "driver",
  host_compute: "memory",
  data_loading: "series-2",
  garbage_collection: "series-6",
  io: "copy",
  sleep: "series-7",
  lock: "series-5",
  descheduled: "series-1",
  compilation: "compile",
};

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const themeEvents = new EventTarget();
/** @type {Map<string, string>} */
const resolvedColours = new Map();
/** @type {Map<string, number>} */
const seriesOfName = new Map();

/** Kernels and ranges get the series colours in the order of first use. @param {Subject} subject */
export function colourOf({ kind, name, label, cause }) {
  if (cause) return CAUSE_COLOURS[cause] ?? "wait";
  if (kind !== "kernel" && kind !== "range") return KIND_COLOURS[kind] ?? "driver";
  const key = `${kind} ${name} ${label}`;
  const series = seriesOfName.get(key) ?? seriesOfName.size % SERIES;
  seriesOfName.set(key, series);
  return `series-${series}`;
}

/** A colour's present value, for a canvas. @param {string} name */
export function ink(name) {
  const value =
    resolvedColours.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  resolvedColours.set(name, value);
  return value;
}

/** @param {() => void} redraw */
export function onThemeChange(redraw) {
  themeEvents.addEventListener("change", redraw);
}

/** Follows the system's theme, and gives the button that overrides the theme. */
export function themeButton() {
  const root = document.documentElement.dataset;
  const system = () => (prefersDark.matches ? "dark" : "light");
  const apply = () => {
    root.theme = ["dark", "light"].find((it) => it === addressed("theme")) ?? system();
    toggle.textContent = root.theme === "dark" ? "Light theme" : "Dark theme";
    resolvedColours.clear();
    themeEvents.dispatchEvent(new Event("change"));
  };
  const change = () => {
    const other = root.theme === "dark" ? "light" : "dark";
    remember(undefined, { theme: other === system() ? undefined : other });
    apply();
  };
  const toggle = button("", change, { id: "theme" });
  prefersDark.addEventListener("change", apply);
  followAddress(apply);
  return toggle;
}
