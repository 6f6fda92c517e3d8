// Why a program hangs or crashed: each thread's open call, and what it waits for.

import { page, report } from "./data.js";
import { el, firstOf, note } from "./dom.js";
import { shortName } from "./names.js";
import { count, counted, duration } from "./units.js";

/** @import { Chain, Diagnosis, Step } from "./types" */

const HOLD_UPS = ["not_started", "unflushed", "user_event", "running"];
const LINK_WORDS = { wait_list: "waits for ", queue: "is behind ", barrier: "is behind the barrier " };

/** @param {number | undefined} queue */
function onQueue(queue) {
  return queue === undefined ? "" : ` on queue ${queue}`;
}

/** @param {Step} step @param {(ns: number) => string} past */
function stepWords(step, past) {
  const link = step.via ? LINK_WORDS[step.via] : "";
  if (step.state === "not_completed") {
    return `${link}a user event that thread ${step.thread} created ${past(step.age_ns)}, not completed`;
  }
  const checked = step.checked_ago_ns;
  const state =
    { in_call: `still in its call on thread ${step.thread}`, not_followed: "which has no state of its own" }[
      step.state
    ] ?? (checked === undefined ? "not checked since its enqueue" : `${step.state} when checked ${past(checked)}`);
  return `${link}${step.kind === "kernel" ? "kernel " : ""}${shortName(step.name, 60)}${onQueue(step.queue)}, ${state}`;
}

/** @param {string} heading @param {Chain} chain @param {(ns: number) => string} past */
function chainList(heading, chain, past) {
  const lines = chain.steps.map((step) => stepWords(step, past));
  if (chain.steps_omitted > 0) lines.splice(-1, 0, `… ${counted(chain.steps_omitted, "more command")}`);
  return el(
    "div",
    { class: "chain" },
    el("p", {}, heading),
    el(
      "ol",
      {},
      lines.map((line) => el("li", {}, line)),
    ),
  );
}

/** @param {Diagnosis} it */
function diagnosisAlert(it) {
  const past = (/** @type {number} */ ns) => `${duration(ns)} ${it.live ? "ago" : "before the end"}`;
  const [tone, title] = it.cause.startsWith("crash")
    ? ["bad", "Crash"]
    : HOLD_UPS.includes(it.cause)
      ? ["bad", "Held up"]
      : ["plain", it.live ? "Now" : "At the end"];
  const place = [page.report.recordings.length > 1 && it.path, it.pid !== undefined && `process ${it.pid}`];
  const calls = it.open_calls.map(({ thread, call, kernel, queue, open_ns, waits_for }) => {
    const of = kernel === undefined ? "" : ` of ${shortName(kernel, 60)}`;
    return chainList(`Thread ${thread} is in ${call}${of}${onQueue(queue)}, called ${past(open_ns)}`, waits_for, past);
  });
  return el(
    "div",
    { class: `alert ${tone} diagnosis` },
    el("h3", {}, title, el("small", {}, place.filter(Boolean).join(", "))),
    el("p", {}, it.message),
    firstOf(calls, 2),
    it.open_calls_omitted > 0 && note(`${counted(it.open_calls_omitted, "more open call")} not listed.`),
    it.oldest_command &&
      chainList(`The oldest of ${count(it.unfinished_commands)} unfinished:`, it.oldest_command, past),
  );
}

export function diagnosisAlerts() {
  const more = report.diagnoses_omitted;
  return [
    ...firstOf(report.diagnoses.map(diagnosisAlert), 2),
    more > 0 && note(`${counted(more, "more process")} not listed.`),
  ];
}
