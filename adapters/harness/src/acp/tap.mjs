// @ts-check
// Watches an agent's requests to its model, and tells of them on standard output. It changes none of them, and no reply.
import { subscribe } from "node:diagnostics_channel";
import { createBrotliDecompress, createUnzip } from "node:zlib";

// Bound now, because an agent may redirect standard output. One stream keeps our lines out of the middle of its own.
const write = process.stdout.write.bind(process.stdout);

/** @type {(name: string, params: object) => void} */
const tell = (name, params) => void write(`${JSON.stringify({ jsonrpc: "2.0", method: `_apiary/${name}`, params })}\n`);

/** @type {(method: string | undefined, url: string) => boolean} */
const isModel = (method, url) =>
  method?.toUpperCase() === "POST" &&
  /(\/completions|\/messages|\/responses|generateContent|rawPredict)(\?|$)/i.test(url);

function leaving() {
  tell("leaving", {});
  // A listener keeps the signal from ending the program.
  if (process.listenerCount("SIGTERM") === 0) process.kill(process.pid, "SIGTERM");
}

function asking() {
  const hidden = process.env.APIARY_HIDDEN;
  // The first request. No tool has run yet, and this process is the agent, not a launcher in front of it.
  if (hidden !== undefined) {
    for (const name of ["APIARY_HIDDEN", ...hidden.split(" ")]) delete process.env[name];
    process.prependOnceListener("SIGTERM", leaving);
  }
  tell("asking", {});
}

/** @type {(seconds: number) => void} */
function wait(seconds) {
  if (seconds > 0) tell("wait", { at: Math.ceil(Date.now() / 1000), seconds: Math.ceil(seconds) });
}

/** @type {(status: number, retryAfter: string | null | undefined) => void} */
function answered(status, retryAfter) {
  tell("answered", { status });
  if (retryAfter) wait(/^[\d.]+$/.test(retryAfter) ? Number(retryAfter) : (Date.parse(retryAfter) - Date.now()) / 1000);
}

/**
 * Input (cached included), cached and output so far, from one event in any of the four common APIs.
 * @type {(event: any) => (number | undefined)[]}
 */
function tokens(event) {
  const reply = event.response ?? event.message ?? event;
  const google = reply.usageMetadata;
  if (google) {
    // Every chunk has a count, and the early ones are estimates.
    if (!reply.candidates?.[0]?.finishReason) return [];
    const output = (google.candidatesTokenCount ?? 0) + (google.thoughtsTokenCount ?? 0);
    return [google.promptTokenCount, google.cachedContentTokenCount, output];
  }
  const usage = reply.usage ?? {};
  const apart = (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0);
  const cached = (usage.prompt_tokens_details ?? usage.input_tokens_details)?.cached_tokens;
  // Google and xAI leave a model's thinking out of the completion, and not out of the total.
  const completion = Math.max(usage.completion_tokens ?? 0, usage.total_tokens - usage.prompt_tokens || 0);
  return [
    usage.prompt_tokens ?? (usage.input_tokens ?? 0) + apart,
    cached ?? usage.cache_read_input_tokens,
    completion || usage.output_tokens,
  ];
}

/** Takes one reply piece by piece, then null, and tells of each token once. */
function meter(/** @type {string | null | undefined} */ type) {
  const [decoder, isStream] = [new TextDecoder(), !type?.includes("json")];
  let told = [0, 0, 0];
  let rest = "";
  return (/** @type {Uint8Array | null} */ bytes) => {
    rest += bytes ? decoder.decode(bytes, { stream: true }) : "";
    const events = isStream ? rest.split("\n") : [rest];
    rest = bytes ? (events.pop() ?? "") : "";
    for (const event of events.filter((text) => /"(usage|error)/.test(text))) {
      try {
        const json = JSON.parse(event.replace(/^data:/, ""));
        // Google, and OpenAI for a subscription, give the wait in the body of the error.
        const delay = json.error?.details?.find?.((/** @type {any} */ detail) => detail.retryDelay)?.retryDelay;
        wait(Number.parseFloat(delay ?? json.error?.resets_in_seconds));
        const now = tokens(json);
        const more = told.map((before, i) => Math.max(0, (now[i] || 0) - before));
        told = told.map((before, i) => before + more[i]);
        const [inputTokens, cachedReadTokens, outputTokens] = more;
        if (more.some(Boolean)) tell("used", { inputTokens, cachedReadTokens, outputTokens });
      } catch {
        // Whatever a server sends, the agent must get it.
      }
    }
  };
}

/**
 * OpenCode passes each prompt, answer and cancellation to a server in its own process, and tries once. That server closes
 * a connection after about six idle seconds, and a busy process then loses what it sends on it. So each gets a new one.
 * @type {(request: Request & { timeout?: boolean }) => RequestInit & { timeout?: boolean }}
 */
const unpooled = ({ timeout }) => ({ keepalive: false, timeout });

/** For Bun, where every request goes through `fetch`. */
function tapFetch() {
  const theirs = globalThis.fetch;
  /** @type {typeof fetch} */
  const ours = async (input, init) => {
    const request = input instanceof Request ? input : { method: "GET", url: String(input) };
    if (!isModel(init?.method ?? request.method, request.url)) {
      const isLocal = input instanceof Request && input.url.startsWith("http://127.0.0.1:");
      return theirs(input, init ?? (isLocal ? unpooled(input) : undefined));
    }
    asking();
    const response = await theirs(input, init);
    answered(response.status, response.headers.get("retry-after"));
    if (!response.body) return response;
    const count = meter(response.headers.get("content-type"));
    const counted = new TransformStream({
      transform(bytes, next) {
        count(bytes);
        next.enqueue(bytes);
      },
      flush: () => count(null),
    });
    return new Response(response.body.pipeThrough(counted), response);
  };
  globalThis.fetch = Object.assign(ours, theirs);
}

/** Tells of a reply's head, and gives a meter for its bytes as they are on the wire. */
function onWire(/** @type {number} */ status, /** @type {(name: string) => string | undefined} */ header) {
  answered(status, header("retry-after"));
  const [count, encoding] = [meter(header("content-type")), header("content-encoding") ?? "identity"];
  if (encoding === "identity") return count;
  const decoder = encoding === "br" ? createBrotliDecompress() : createUnzip();
  decoder.on("data", count).on("end", () => count(null));
  decoder.on("error", () => {});
  return (/** @type {Uint8Array | null} */ bytes) => void (bytes ? decoder.write(Buffer.from(bytes)) : decoder.end());
}

/** Lets `listener` see the first argument of each call of a method. A listener for data would set a reply flowing. */
function overhear(/** @type {any} */ target, /** @type {string} */ name, /** @type {(it: any) => void} */ listener) {
  const theirs = target[name];
  target[name] = (/** @type {unknown[]} */ ...args) => {
    listener(args[0]);
    return theirs.apply(target, args);
  };
}

/** For Node. Its own client reports on these channels, and so does every copy of undici, also a bundled one. */
function tapChannels() {
  /** @type {(channel: string, listener: (message: any) => void) => void} */
  const on = (channel, listener) =>
    subscribe(channel, (/** @type {any} */ message) => {
      if (isModel(message.request.method, message.request.path)) listener(message);
    });
  /** @type {WeakMap<object, (bytes: Uint8Array | null) => void>} */
  const meters = new WeakMap();
  on("undici:request:create", asking);
  on("undici:request:headers", ({ request, response: { statusCode, headers } }) => {
    const list = (Array.isArray(headers) ? headers : Object.entries(headers).flat()).map(String);
    const count = onWire(statusCode, (name) => list.find((_, i) => i % 2 && list[i - 1].toLowerCase() === name));
    // An older undici has no channel for the body, and a newer one no such method.
    const hasMethod = typeof request.onData === "function";
    if (hasMethod) overhear(request, "onData", count);
    meters.set(request, (bytes) => void ((!hasMethod || !bytes) && count(bytes)));
  });
  on("undici:request:bodyChunkReceived", ({ request, chunk }) => meters.get(request)?.(chunk));
  on("undici:request:trailers", ({ request }) => meters.get(request)?.(null));
  on("http.client.request.start", asking);
  on("http.client.response.finish", ({ response }) => {
    const count = onWire(response.statusCode, (name) => response.headers[name]);
    overhear(response, "push", count);
  });
}

if (process.versions.bun) tapFetch();
else tapChannels();

/** As a plugin, it has no hooks. */
export default async () => ({});
