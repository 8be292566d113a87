// @ts-check
// Gives Gemini CLI, in a home of ours, the part of the person's settings that belongs to their login, and keeps it from
// saving a copy of that login there.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { readSettings } from "../acp/jsonc.mjs";

const SHARED = ["security", "model", "modelConfigs", "billing", "privacy", "telemetry"];
const folder = `${process.env.GEMINI_CLI_HOME}/.gemini`;
const theirs = readSettings(process.env.APIARY_THEIR_SETTINGS ?? "");
const settings = readSettings(`${folder}/settings.json`);
for (const key of SHARED) settings[key] = theirs[key];
settings.context = { ...settings.context, fileName: theirs.context?.fileName };
fs.writeFileSync(`${folder}/settings.json`, JSON.stringify(settings));

// It saves a renewed token by a rename, which would replace the link. Google's refresh token stays good, so nothing is lost.
const rename = fs.promises.rename;
fs.promises.rename = (from, to) => (to === `${folder}/oauth_creds.json` ? fs.promises.rm(from) : rename(from, to));
syncBuiltinESMExports();
