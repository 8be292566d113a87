// @ts-check
// Pi locks its login with a folder beside the file, where the sandbox lets it write nothing. This keeps that folder in the
// session's own home, and has agents take turns by a lock on the file itself.
import { spawn } from "node:child_process";
import fs from "node:fs";

delete process.env.NODE_OPTIONS;
const link = `${process.env.PI_CODING_AGENT_DIR}/auth.json`;
/** @type {(name: string, path: string, ours: (theirs: Function, last: any) => unknown) => void} */
function divert(name, path, ours) {
  const theirs = Reflect.get(fs, name);
  const either = (/** @type {unknown[]} */ ...args) => (args[0] === path ? ours(theirs, args.at(-1)) : theirs(...args));
  Reflect.set(fs, name, Object.assign(either, theirs));
}

divert("realpathSync", link, () => link);
divert("realpath", link, (_, done) => done(null, link));

/** @type {number[]} */
const held = [];
const release = () => held.splice(0).forEach((file) => void fs.closeSync(file));
divert("mkdir", `${link}.lock`, (mkdir, done) => {
  if (!fs.existsSync(link)) return mkdir(`${link}.lock`, done);
  // The lock belongs to the open file, so it outlasts the command. Without `flock` there is only the folder.
  const file = fs.openSync(link, "r");
  const command = spawn("flock", ["-w", "30", "3"], { stdio: ["ignore", "ignore", "ignore", file] });
  command.on("error", () => {});
  command.on("close", () =>
    mkdir(`${link}.lock`, (/** @type {unknown} */ error) => {
      if (error) fs.closeSync(file);
      else held.push(file);
      done(error);
    }),
  );
});
divert("rmdir", `${link}.lock`, (rmdir, done) => {
  release();
  rmdir(`${link}.lock`, done);
});
