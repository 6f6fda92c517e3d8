// Shortens names. A C++ kernel's name can run to thousands of characters.

/** @import { Subject } from "./types" */

/** How many letters of a function's name are always kept. */
const LEAST_KEPT = 6;

/** Cuts out the middle of a text that is longer than `most`. @param {string} text @param {number} most */
export function elided(text, most) {
  if (text.length <= most) return text;
  const [letters, tail] = [[...text], Math.floor((most - 1) / 3)];
  if (letters.length <= most) return text;
  return `${letters.slice(0, most - 1 - tail).join("")}…${letters.slice(letters.length - tail).join("")}`;
}

/** Replaces the template arguments that are nested more than `depth` deep. @param {string} name @param {number} depth */
function folded(name, depth) {
  let [open, out] = [0, ""];
  for (const letter of name) {
    if (letter === ">" && open > 0) open--;
    if (open <= depth) out += letter;
    if (letter === "<" && open++ === depth) out += "…";
  }
  return out;
}

/** @param {string} name */
function withoutParameters(name) {
  let open = 0;
  for (let at = name.length - 1; at > 0 && name.endsWith(")"); at--) {
    open += Number(name[at] === ")") - Number(name[at] === "(");
    if (open === 0) return name.slice(0, at);
  }
  return name;
}

/**
 * A name in at most `most` characters. A C++ signature loses its least useful parts first: its return type and
 * parameters, then its namespaces, then its innermost template arguments.
 * @param {string} name @param {number} most
 */
export function shortName(name, most) {
  if (name.length <= most || !/^void |::/.test(name)) return elided(name, most);
  const bare = withoutParameters(name.replace(/^void /, ""));
  const local = bare.replace(/(\(anonymous namespace\)|\b\w+)::/g, "");
  const forms = [bare, local, ...[3, 2, 1].map((depth) => folded(local, depth))];
  return forms.find((it) => it.length <= most) ?? elided(folded(local, 1), most);
}

/**
 * A subject's name as the report's table shows it. A framework has one template for many jobs, so a function's
 * name is shortened before its template arguments are.
 * @param {{name: string, short_name?: string}} subject @param {number} most
 */
export function nameOf({ name, short_name: short }, most) {
  if (short === undefined) return shortName(name, most);
  const [open, excess] = [short.indexOf("<"), short.length - most];
  if (excess <= 0 || open <= LEAST_KEPT + 1) return elided(short, most);
  return elided(`${short.slice(0, Math.max(LEAST_KEPT, open - excess - 1))}…${short.slice(open)}`, most);
}

/** A subject's name, with the label that distinguishes subjects of the same name. @param {Subject} subject @param {number} most */
export function titleOf(subject, most) {
  return nameOf(subject, most) + (subject.label ? ` (${elided(subject.label, most)})` : "");
}
