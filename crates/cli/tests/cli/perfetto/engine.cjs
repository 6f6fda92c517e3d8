// Hosts Perfetto's web-worker engine under Node: requests on standard input, replies on standard output.
// The last argument is the engine's folder.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const read = (url) => fs.readFileSync(path.join(process.argv.at(-1), path.basename(String(url))));
const worker = {
  console: { log() {}, warn() {}, error: console.error },
  TextDecoder, TextEncoder, performance, setTimeout, clearTimeout, URL, WebAssembly, Uint8Array, TypeError, RangeError,
  crypto: require("crypto").webcrypto,
  WorkerGlobalScope: function () {},
  importScripts() {},
  location: { href: "file:///engine_bundle.js" },
  fetch: async (url) => new Response(read(url), { headers: { "content-type": "application/wasm" } }),
  XMLHttpRequest: class {
    open(_method, url) { this.url = url; }
    send() { this.status = 200; this.response = read(this.url); this.onload?.(); }
  },
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

const replies = [];
const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
worker.onmessage({ data: port });
// The engine is ready once Node has nothing left to do.
process.once("beforeExit", () => {
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
  process.stdout.write(Buffer.concat(replies));
});
