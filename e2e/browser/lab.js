// The programs that a user would point at the simulated machines. The current folder is the scenario's own.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Only ends a scenario that hangs. */
export const PATIENCE_MS = 240_000;
export const nodes = process.env.NODES.split(" ");
export const built = (name) => join(process.env.BINARIES, name);

export function run(program, words, input = "") {
  return new Promise((resolve, reject) => {
    const child = execFile(program, words, (error, stdout) => (error ? reject(error) : resolve(stdout)));
    // A program that reads nothing may have ended already.
    child.stdin.on("error", () => {}).end(input);
  });
}

export const ichor = (line) => run(built("ichor"), line.split(" "));
export const kubectl = (line, input) => run("kubectl", ["--namespace=ichor-system", ...line.split(" ")], input);
export const talosctl = (index, line) => run("talosctl", ["--nodes", nodes[index], ...line.split(" ")]);
export const fault = (index, ...words) => run(built("talos-sim"), ["fault", "--dir=sim", "--node", nodes[index], ...words]);

export const get = async (object) => JSON.parse(await kubectl(`get ${object} --output=json`));
export const edit = (object, patch) => run("kubectl", ["--namespace=ichor-system", "patch", ...object.split(" "), "--type=merge", "--patch", JSON.stringify(patch)]);
export const liveConfig = async (index) => JSON.parse(await talosctl(index, "get machineconfig v1alpha1 --output=json")).spec;

export function apply(kind, name, spec, apiVersion = "ichor.dev/v1alpha1") {
  return kubectl("apply --filename=-", JSON.stringify({ apiVersion, kind, metadata: { name }, spec }));
}

/** Polls until `condition` gives a value. */
export async function until(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(200)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export async function step(title, body) {
  console.log(`${new Date().toISOString()} ${title}`);
  await body();
}
