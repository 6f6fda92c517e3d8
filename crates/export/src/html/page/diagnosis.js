// Why a program hangs, crashed or faulted: the suspects, each thread's open call, and what the call waits for.

import { page, report } from "./data.js";
import { el, firstOf, note, withCode } from "./dom.js";
import { nameOf } from "./names.js";
import { count, counted, duration } from "./units.js";

/** @import { Chain, Diagnosis, Step } from "./types" */

const HOLD_UPS = ["not_started", "unflushed", "user_event", "running", "missing_rank"];
const LINK_WORDS = {
  wait_list: "waits for ",
  queue: "is behind ",
  barrier: "is behind the barrier ",
  device: "waits for ",
  same_device: "is probably behind ",
};

/** @param {{queue?: number, stream: boolean}} place */
function onQueue({ queue, stream }) {
  return queue === undefined ? "" : ` on ${stream ? "stream" : "queue"} ${queue}`;
}

/** @param {Step} step @param {(ns: number) => string} past */
function stepWords(step, past) {
  const link = step.via ? LINK_WORDS[step.via] : "";
  if (step.state === "not_completed") {
    return `${link}a user event that thread ${step.thread} created ${past(step.age_ns)}, not completed`;
  }
  const [checked, found] = [step.checked_ago_ns, step.stream ? "unfinished" : step.state];
  const state =
    { in_call: `still in its call on thread ${step.thread}`, not_followed: "whose state is not tracked" }[step.state] ??
    (checked === undefined ? "not checked since its enqueue" : `${found} when checked ${past(checked)}`);
  return `${link}${step.kind === "kernel" ? "kernel " : ""}${nameOf(step, 60)}${onQueue(step)}, ${state}`;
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

/** @param {Diagnosis} it @param {boolean} isFailure Whether the diagnosis is a crash or a fault. */
function suspectList({ suspect_names: names, suspect_names_omitted: more }, isFailure) {
  const total = names.reduce((sum, it) => sum + it.count, 0);
  // The message names the suspect of a hang.
  if (total <= (isFailure ? 0 : 1)) return false;
  const lines = names.map((it) => el("li", { title: it.name }, `${count(it.count)} × ${nameOf(it, 80)}`));
  if (more > 0) lines.push(el("li", {}, `… ${counted(more, "more name")}; --format json has them all`));
  return el("div", { class: "chain suspects" }, el("p", {}, total > 1 ? "Suspects:" : "Suspect:"), el("ol", {}, lines));
}

/** @param {Diagnosis} it */
function diagnosisAlert(it) {
  const past = (/** @type {number} */ ns) => `${duration(ns)} ${it.live ? "ago" : "before the end"}`;
  const isFailure = isFault(it) || it.cause.startsWith("crash");
  const [tone, title] = isFailure
    ? ["bad", isFault(it) ? "Fault" : "Crash"]
    : HOLD_UPS.includes(it.cause)
      ? ["bad", "Held up"]
      : ["plain", it.live ? "Now" : "At the end"];
  const place = [page.report.recordings.length > 1 && it.path, it.pid !== undefined && `process ${it.pid}`];
  const calls = it.open_calls.map((call) => {
    const of =
      call.kernel === undefined ? "" : ` of ${nameOf({ name: call.kernel, short_name: call.short_kernel }, 60)}`;
    const heading = `Thread ${call.thread} is in ${call.call}${of}${onQueue(call)}, called ${past(call.open_ns)}`;
    // After a crash, the oldest command is no more suspect than the others.
    const isShown = !isFailure || call.waits_for.cause === "user_event";
    return chainList(heading, isShown ? call.waits_for : { ...call.waits_for, steps: [], steps_omitted: 0 }, past);
  });
  const queues = (isFailure ? [] : it.queues).map((queue) =>
    chainList(`The oldest of ${count(queue.unfinished_commands)} unfinished:`, queue.oldest_command, past),
  );
  const noun = it.queues[0]?.oldest_command.steps[0]?.stream ? "more stream" : "more queue";
  return el(
    "div",
    { class: `alert ${tone} diagnosis` },
    el("h3", {}, title, el("small", {}, place.filter(Boolean).join(", "))),
    el("p", {}, withCode(it.message)),
    suspectList(it, isFailure),
    firstOf(calls, 2),
    it.open_calls_omitted > 0 && note(`${counted(it.open_calls_omitted, "more open call")} not listed.`),
    firstOf(queues, 2),
    !isFailure && it.queues_omitted > 0 && note(`${counted(it.queues_omitted, noun)} not listed.`),
  );
}

/** @param {Diagnosis} it */
function isFault(it) {
  return it.cause === "device_fault";
}

/** The faults, which open the summary. */
export function faultAlerts() {
  return firstOf(report.diagnoses.filter(isFault).map(diagnosisAlert), 2);
}

/** The other diagnoses. */
export function diagnosisAlerts() {
  const more = report.diagnoses_omitted;
  return [
    ...firstOf(report.diagnoses.filter((it) => !isFault(it)).map(diagnosisAlert), 2),
    more > 0 && note(`${counted(more, "more process")} not listed.`),
  ];
}
