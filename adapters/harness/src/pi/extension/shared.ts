// What Apiary adds to Pi both headless and in a terminal: instructions, and messages that come with receipts.

import { existsSync, readFileSync } from "node:fs";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

/** Written by `plan.rs`, beside this file. */
export const settings: {
  instructions: string;
  servers: Record<string, Parameters<ExtensionAPI["registerMcpServer"]>[1]>;
  /** Headless: edits outside the working directory ask, and those in this folder are refused. */
  guarded?: string;
} = JSON.parse(readFileSync(new URL("settings.json", import.meta.url), "utf8"));

/** `settled` is how many runs the driver had seen end when it sent this. */
type Message = { id: string; text: string; settled: number };
export type Tell = (line: object, ctx: ExtensionContext) => void;

export function ready(ctx: ExtensionContext): object {
  const file = ctx.sessionManager.getSessionFile();
  return { type: "apiary_ready", file, saved: file !== undefined && existsSync(file) };
}

/** Gives the function that delivers a message. */
export function join(pi: ExtensionAPI, tell: Tell): (message: Message) => void {
  let settled = 0;
  pi.on("agent_settled", () => {
    settled++;
  });
  pi.on("before_agent_start", (event) => {
    event.systemPromptOptions.sections.apiary = settings.instructions;
  });
  pi.on("after_provider_response", ({ status, headers }, ctx) => {
    const wait = Number(headers["retry-after"]);
    const until = wait > 0 ? Math.ceil(Date.now() / 1000 + wait) : undefined;
    if (status >= 400) tell({ type: "apiary_refusal", status, until }, ctx);
  });
  // Unlike a prompt, a custom message keeps its id, and is never taken for a command or a template.
  return ({ id, text, settled: seen }) => {
    // The driver gives a message up when a run ends before its receipt.
    if (seen !== settled) return;
    const message = { customType: "apiary", content: text, display: true, details: { id } };
    pi.sendMessage(message, { triggerTurn: true, deliverAs: "steer" });
  };
}
