// What every page has: the header with its links, and the controls whose state is in the address.

import { addressed, followAddress, remember } from "./address.js";
import { button, el } from "./dom.js";
import { themeButton } from "./theme.js";

/**
 * A row of buttons of which one is pressed. The first is the default.
 * @template {string} Value
 * @param {{at: string, key: string, label: string}} place The section, the key in the address, and the row's name.
 * @param {[Value, string][]} options @param {() => void} changed
 */
export function switcher({ at, key, label }, options, changed) {
  const value = () => options.find(([it]) => it === addressed(key))?.[0] ?? options[0][0];
  const mark = () =>
    buttons.forEach((it, index) => it.setAttribute("aria-pressed", `${options[index][0] === value()}`));
  const buttons = options.map(([own, title]) =>
    button(title, () => {
      remember(at, { [key]: own === options[0][0] ? undefined : own });
      mark();
      changed();
    }),
  );
  followAddress(mark);
  return {
    value,
    element: options.length > 1 && el("div", { class: "tabs", role: "group", "aria-label": label }, buttons),
  };
}

/** @param {{at: string, key: string, label: string, id: string}} place @param {() => void} changed */
export function searchBox({ at, key, label, id }, changed) {
  const input = el("input", { type: "search", id, placeholder: "Search  ( / )", "aria-label": label });
  input.addEventListener("input", () => {
    remember(at, { [key]: input.value || undefined });
    changed();
  });
  followAddress(() => (input.value = addressed(key) ?? ""));
  return input;
}

/** Gives the test for a text that has all the words of a search. @param {string} query */
export function searchFor(query) {
  const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
  return terms.length > 0 && ((/** @type {string} */ text) => terms.every((term) => text.toLowerCase().includes(term)));
}

/** `/` goes to the search of the section that has the focus, or else to the table's. @param {KeyboardEvent} event */
function goToSearch(event) {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const own = document.activeElement?.closest("section")?.querySelector("input");
  (own ?? document.getElementById("search"))?.focus();
}

/** @param {HTMLElement} section */
function sectionLink(section) {
  const link = el("a", { href: `#at=${section.id}` }, section.querySelector("h2")?.textContent);
  link.addEventListener("click", (event) => {
    // The browser would drop the rest of the view, and in a frame it would load the outer page.
    event.preventDefault();
    remember(undefined, { at: section.id });
    section.scrollIntoView();
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
  });
  return link;
}

/** @param {string} title @param {HTMLElement} heading @param {(HTMLElement | false | undefined)[]} all */
export function showPage(title, heading, all) {
  const sections = all.flatMap((it) => it || []);
  document.title = `${title} · kernelscope`;
  document.body.append(
    el(
      "header",
      {},
      el("b", {}, "kernelscope"),
      el("nav", { "aria-label": "Sections" }, sections.map(sectionLink)),
      themeButton(),
    ),
    el("main", {}, heading, sections),
  );
  document.addEventListener("keydown", goToSearch);
  history.scrollRestoration = "manual";
  followAddress((scrolled) => {
    const section = sections.slice(1).find((it) => it.id === addressed("at"));
    // The timeline's panel takes its height in the next frame.
    if (scrolled !== undefined) requestAnimationFrame(() => scrollTo(0, scrolled));
    else if (section) section.scrollIntoView();
    else scrollTo(0, 0);
  });
}
