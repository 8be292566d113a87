// @ts-check
import { existsSync, readFileSync } from "node:fs";

/**
 * A person's settings: JSON that may have a BOM, comments and trailing commas. A missing file is empty.
 * @type {(path: string) => Record<string, any>}
 */
export function readSettings(path) {
  const text = (existsSync(path) ? readFileSync(path, "utf8") : "")
    .replace(/("(?:\\.|[^"\\])*")|\/\/.*|\/\*[\s\S]*?\*\//g, "$1")
    .replace(/("(?:\\.|[^"\\])*")|,(?=\s*[}\]])/g, "$1");
  try {
    return JSON.parse(text.trim() || "{}");
  } catch {
    // The parser's own words would quote the file, which may hold a key.
    throw new Error(`${path} is not valid JSON`);
  }
}
