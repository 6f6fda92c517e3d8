// Finds the browsers, and makes the pages that they open.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";

/** The program that `variable` names, or else the first of `names` on the path. */
export function findBrowser(variable, names) {
  const paths = names.flatMap((name) => process.env.PATH.split(delimiter).map((it) => join(it, name)));
  return (
    process.env[variable] ?? paths.find(existsSync) ?? assert.fail(`${names[0]} is not installed: run scripts/test`)
  );
}

/** Writes a page that holds NAME.html as a notebook does, and gives its address. */
export function notebookOf(name) {
  const escaped = readFileSync(`${name}.html`, "utf8").replaceAll("&", "&amp;").replaceAll('"', "&quot;");
  const frame = `<iframe sandbox="allow-scripts" width="1200" height="800" srcdoc="${escaped}"></iframe>`;
  writeFileSync(`${name}-notebook.html`, `<!doctype html><meta charset="utf-8">${frame}`);
  return pathToFileURL(`${name}-notebook.html`).href;
}
