// Reads the data that is in the page's file.

/** @type {unknown} */
export const embedded = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** The bytes that `values.rs` has deflated. @param {string} base64 */
export async function inflated(base64) {
  const text = atob(base64);
  const deflated = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) deflated[at] = text.charCodeAt(at);
  const stream = new Response(deflated).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}
