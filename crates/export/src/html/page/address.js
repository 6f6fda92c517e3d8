// Keeps the view in the page's address, so that a reload, a copy of the address and Back give the same view.

/** Changes that follow each other within this time, such as those of a drag, share one entry of the history. */
const BURST_MS = 600;
/** Browsers refuse a page that rewrites its address much more often. */
const WRITE_EVERY_MS = 100;

let addressState = new URLSearchParams(location.hash.slice(1));
let [lastChangeAt, pendingWrite] = [-Infinity, 0];
/** How far the page was scrolled when the user last acted, before the act could scroll it. */
let scrolledBefore = 0;
const addressEvents = new EventTarget();

/** @param {"pushState" | "replaceState"} how @param {{scrolled: number}} [state] */
function writeAddress(how, state) {
  clearTimeout(pendingWrite);
  pendingWrite = 0;
  try {
    history[how](state, "", `#${addressState}`);
  } catch {
    // A sandboxed frame, such as a notebook's, has no address. The view then lasts as long as the page.
  }
}

/** @param {string} key */
export function addressed(key) {
  return addressState.get(key) ?? undefined;
}

/**
 * Puts a part of the view in the address. An undefined value is the default, and has no key.
 * @param {string | undefined} at The id of the section that has changed. @param {Record<string, string | undefined>} values
 */
export function remember(at, values) {
  if (Object.entries(values).every(([key, value]) => addressed(key) === value)) return;
  const isNew = performance.now() - lastChangeAt > BURST_MS;
  if (isNew) writeAddress("replaceState", { scrolled: scrolledBefore });
  for (const [key, value] of Object.entries({ ...values, ...(at && { at }) })) {
    if (value === undefined) addressState.delete(key);
    else addressState.set(key, value);
  }
  lastChangeAt = performance.now();
  if (isNew) writeAddress("pushState");
  else pendingWrite ||= setTimeout(() => writeAddress("replaceState"), WRITE_EVERY_MS);
}

/**
 * Calls `restore` now, and whenever the browser goes to another address of this page.
 * @param {(scrolled?: number) => void} restore Is told how far the page was scrolled when the user left that address.
 */
export function followAddress(restore) {
  addressEvents.addEventListener("change", () => restore(history.state?.scrolled));
  restore();
}

addEventListener("popstate", () => {
  clearTimeout(pendingWrite);
  [addressState, lastChangeAt, pendingWrite] = [new URLSearchParams(location.hash.slice(1)), -Infinity, 0];
  addressEvents.dispatchEvent(new Event("change"));
});
// Each click, and each button that a key presses, is a step that Back undoes.
addEventListener("click", () => (lastChangeAt = -Infinity), { capture: true });
for (const type of ["pointerdown", "click", "keydown", "wheel"])
  addEventListener(type, () => (scrolledBefore = scrollY), { capture: true, passive: true });
