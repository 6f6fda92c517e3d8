// Puts the page together.

import { el } from "./dom.js";
import { limitsSection } from "./limits.js";
import { memorySection } from "./memory.js";
import { operationsSection } from "./operations.js";
import { pageHeading, programName, runSection } from "./run.js";
import { summarySection } from "./summary.js";
import { themeButton } from "./theme.js";
import { timelineSection } from "./timeline/section.js";
import { transfersSection } from "./transfers.js";

function assemble() {
  const theme = themeButton();
  const rows = operationsSection((row) => timeline.show(row));
  const timeline = timelineSection(rows.open);
  const all = [
    summarySection(rows.open),
    timeline.element,
    rows.element,
    limitsSection(rows.open),
    transfersSection(),
    memorySection(),
    runSection(),
  ];
  const sections = all.flatMap((it) => it || []);
  const links = sections.map((it) => el("a", { href: `#${it.id}` }, it.querySelector("h2")?.textContent));
  document.title = `${programName} · kernelscope`;
  document.body.append(
    el("header", {}, el("b", {}, "kernelscope"), el("nav", { "aria-label": "Sections" }, links), theme),
    el("main", {}, pageHeading(), sections),
  );
}

assemble();
