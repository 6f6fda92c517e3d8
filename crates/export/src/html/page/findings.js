// The findings, in the summary's own words. Each leads to its evidence on the timeline.

import { answer, sources } from "./data.js";
import { button, el, firstOf, withCode } from "./dom.js";
import { capitalised, words } from "./units.js";

/** @import { Timeline } from "./timeline/section.js" */

/** @param {Timeline} timeline */
export function findingCards(timeline) {
  const cards = answer.findings.map(({ id, text, remedy, site, of_steps: isOfSteps }, index) => {
    const source = site && sources.get(site);
    return el(
      "article",
      { class: "card finding" },
      el("h3", {}, capitalised(words(id))),
      el("p", {}, text),
      source && el("p", { class: "source" }, el("small", {}, site), el("code", {}, source)),
      el("p", { class: "remedy" }, el("b", {}, "Fix "), withCode(remedy)),
      button("Show the evidence", () => timeline.showExample(`finding:${index}`, isOfSteps)),
    );
  });
  return firstOf(cards, 2);
}
