// @ts-check
// A plugin that gives OpenCode, in a home of ours, the person's providers and choice of model, and no more of theirs.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { readSettings } from "../acp/jsonc.mjs";

const SHARED = ["model", "small_model", "enabled_providers", "disabled_providers"];

/**
 * With each `{env:NAME}` and `{file:path}` filled in, as OpenCode does it.
 * @type {(file: string) => Record<string, any>}
 */
function read(file) {
  const settings = readSettings(file);
  /** @type {(whole: string, kind: string, name: string) => string} */
  const fill = (_, kind, name) =>
    kind === "env"
      ? (process.env[name] ?? "")
      : readFileSync(resolve(dirname(file), name.replace(/^~(?=\/)/, homedir)), "utf8").trim();
  const shared = Object.fromEntries([...SHARED, "provider"].map((key) => [key, settings[key]]));
  return JSON.parse(JSON.stringify(shared), (_, value) =>
    typeof value === "string" ? value.replace(/\{(env|file):([^}]+)\}/g, fill) : value,
  );
}

export default async () => ({
  config(/** @type {Record<string, any>} */ config) {
    // The last file ranks highest, and ours above all.
    for (const theirs of JSON.parse(process.env.APIARY_THEIR_SETTINGS ?? "[]")
      .reverse()
      .map(read)) {
      for (const key of SHARED) config[key] ??= theirs[key];
      config.provider = { ...theirs.provider, ...config.provider };
    }
  },
});
