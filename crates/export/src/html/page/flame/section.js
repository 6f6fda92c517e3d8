// The flame graph's part of the page: its controls, its search and its zoom.

import { addressed, followAddress, remember } from "../address.js";
import { el, note, refill, section } from "../dom.js";
import { searchBox, searchFor, switcher } from "../frame.js";
import { stackData } from "../stacks.js";
import { boxBeside, boxFigures, layOutBoxes } from "./boxes.js";
import { flameTree, outermost, pathTo } from "./tree.js";

/** @import { Box, Grouping } from "./tree.js" */

/** @type {[Grouping, string][]} */
const GROUPINGS = [
  ["code", "Your code"],
  ["whole", "Whole stack"],
  ["inverted", "Bottom up"],
];

/** The times that the graph can show. A comparison opens on the time that changed most. @param {boolean} isComparison */
function flameMeasures(isComparison) {
  /** @type {["busy" | "idle", string][]} */
  const measures = [["busy", "GPU busy"]];
  if (!stackData.has_idle) return measures;
  const change = (/** @type {boolean} */ isIdle) => {
    const { ns, baseNs } = flameTree({ isIdle, isOfStep: stackData.has_steps, grouping: "code" });
    return Math.abs(ns - baseNs);
  };
  measures.push(["idle", "GPU idle"]);
  return isComparison && stackData.has_steps && change(true) > change(false) ? measures.reverse() : measures;
}

/** The periods that times by stack can be given for. The first is the default. @returns {["step" | "run", string][]} */
export function periods(isComparison = false) {
  /** @type {["step" | "run", string][]} */
  const both = [
    ["step", `A step${stackData.step_remark}`],
    // Without a window, a comparison's tables may still cover only the steady steps.
    ["run", isComparison && !stackData.windowed ? "The whole run" : "In total"],
  ];
  return both.slice(stackData.has_steps ? 0 : 1);
}

/** @param {boolean} isComparison */
function flameLegend(isComparison) {
  const tones = isComparison
    ? { slower: "More time in the new runs", faster: "Less time" }
    : {
        user: "Your code",
        library: "Library",
        module: "Module",
        operator: "Operator",
        busy: "Kernel or copy",
        idle: "Cause",
      };
  const items = Object.entries(tones).map(([tone, title]) => el("span", {}, el("i", { class: tone }), title));
  return el("p", { class: "legend flame-legend" }, items);
}

/** @param {boolean} isComparison */
export function flameSection(isComparison) {
  const at = "flame";
  const graph = el("div", {
    class: "flame",
    role: "group",
    "aria-label": "Flame graph",
    "aria-describedby": "flame-keys",
  });
  const [readout, found] = [
    el("p", { class: "readout", "aria-live": "polite" }),
    el("span", { class: "note", role: "status" }),
  ];
  const regroup = () => {
    remember(at, { zoom: undefined });
    rebuild();
  };
  const measure = switcher({ at, key: "flame", label: "Which time" }, flameMeasures(isComparison), regroup);
  const period = switcher({ at, key: "per", label: "Of which period" }, periods(isComparison), regroup);
  const grouping = switcher({ at, key: "frames", label: "Which frames" }, GROUPINGS, regroup);
  const search = searchBox({ at, key: "find", id: "flame-search", label: "Search the flame graph" }, () =>
    markMatches(),
  );

  /** @type {Box} */
  let root;
  /** @type {Box} */
  let zoomed;
  /** @type {Map<Box, HTMLButtonElement>} */
  let elements = new Map();
  const figures = (/** @type {Box} */ box) => {
    const each = period.value() === "step" ? "a step" : isComparison ? "a run" : "in total";
    return (stackData.estimated && measure.value() === "busy" ? "~" : "") + boxFigures(box, isComparison, each);
  };
  const read = (/** @type {Box} */ box) =>
    refill(readout, el("b", {}, box.level.name), " ", el("span", {}, figures(box)), el("small", {}, box.level.path));

  const markMatches = () => {
    const test = searchFor(search.value);
    const matches = (/** @type {Box} */ { level }) =>
      test && level.role !== "root" && test(`${level.name} ${level.path ?? ""}`);
    graph.classList.toggle("searched", Boolean(test));
    elements.forEach((element, box) => element.classList.toggle("match", matches(box)));
    const all = test ? outermost(root, matches) : [];
    const sum = (/** @type {"ns" | "baseNs"} */ key) => all.reduce((total, it) => total + it[key], 0);
    const together = { ...root, parent: root, ns: sum("ns"), baseNs: sum("baseNs") };
    found.textContent = !test ? "" : all.length === 0 ? "No match" : `Matches: ${figures(together)}`;
  };
  const draw = () => {
    const layout = root.width > 0 ? layOutBoxes(zoomed, isComparison) : undefined;
    elements = layout?.elements ?? new Map();
    refill(graph, layout ? [...elements.values()] : note("No such time was measured."));
    graph.style.height = layout ? `${layout.height}px` : "";
    elements.get(zoomed)?.setAttribute("tabindex", "0");
    if (layout) read(zoomed);
    else refill(readout);
    markMatches();
  };
  const rebuild = () => {
    root = flameTree({
      isIdle: measure.value() === "idle",
      isOfStep: period.value() === "step",
      grouping: grouping.value(),
    });
    zoomed = (addressed("zoom")?.split(".") ?? []).reduce((box, index) => box.children[Number(index)] ?? box, root);
    draw();
  };
  const zoomTo = (/** @type {Box} */ box) => {
    zoomed = box;
    const indexes = pathTo(box).flatMap((it) => it.parent?.children.indexOf(it) ?? []);
    remember(at, { zoom: indexes.join(".") || undefined });
    draw();
    elements.get(box)?.focus();
  };

  /** @type {(type: string, act: (box: Box, event: Event) => void) => void} */
  const onBox = (type, act) =>
    graph.addEventListener(type, (event) => {
      const target = event.target instanceof Element && event.target.closest("button");
      const box = [...elements].find(([, element]) => element === target)?.[0];
      if (box) act(box, event);
    });
  onBox("click", zoomTo);
  onBox("pointerover", read);
  graph.addEventListener("pointerleave", () => elements.size > 0 && read(zoomed));
  onBox("focusin", (box) => {
    elements.forEach((element, other) => (element.tabIndex = other === box ? 0 : -1));
    read(box);
  });
  onBox("keydown", (box, event) => {
    if (!(event instanceof KeyboardEvent) || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") zoomTo(root);
    else if (event.key.startsWith("Arrow"))
      elements.get(boxBeside(box, event.key, [...elements.keys()]) ?? box)?.focus();
    else return;
    event.preventDefault();
  });
  followAddress(rebuild);

  const keys = "Click a box to zoom, or use the arrow keys and Enter. Esc zooms out.";
  const widths = isComparison
    ? " Each kernel or cause is as wide as the larger of its two times. These changes are not tested for noise."
    : "";
  return section(
    at,
    "Flame graph",
    el(
      "div",
      { class: "card flush" },
      el(
        "div",
        { class: "tools" },
        measure.element,
        period.element,
        grouping.element,
        el("span", { class: "finder" }, found, search),
      ),
      el("div", { class: "flame-box" }, graph),
      el("div", { class: "flame-foot" }, readout, flameLegend(isComparison)),
    ),
    el("p", { class: "note", id: "flame-keys" }, keys + widths),
  );
}
