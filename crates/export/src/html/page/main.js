// Puts the report's page together.

import { flameSection } from "./flame/section.js";
import { showPage } from "./frame.js";
import { limitsSection } from "./limits.js";
import { linesSection } from "./lines.js";
import { memorySection } from "./memory.js";
import { operationsSection } from "./operations.js";
import { ranksSection } from "./ranks.js";
import { pageHeading, programName, runSection } from "./run.js";
import { stackData } from "./stacks.js";
import { stepsSection } from "./steps.js";
import { summarySection } from "./summary.js";
import { timelineSection } from "./timeline/section.js";
import { transfersSection } from "./transfers.js";

function assemble() {
  const rows = operationsSection((row) => timeline.showRow(row));
  const timeline = timelineSection(rows.open);
  showPage(programName, pageHeading(), [
    summarySection(rows.open, timeline),
    timeline.element,
    stepsSection(timeline),
    ranksSection(timeline),
    stackData.stacks.length > 0 && stackData.samples.length > 0 && flameSection(false),
    linesSection(timeline),
    rows.element,
    limitsSection(rows.open),
    transfersSection(),
    memorySection(),
    runSection(),
  ]);
}

assemble();
