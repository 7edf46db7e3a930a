// `ichor ui` on a cluster of one machine, beside which a blank one waits.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

import { MARKUP, confirm, inspect, press, sees, withBrowser } from "./browser.js";
import { apply, built, edit, fault, get, kubectl, liveConfig, nodes, step, talosctl, until } from "./lab.js";

const server = spawn(built("ichor"), ["ui"], { stdio: ["ignore", "pipe", "inherit"] });
process.on("exit", () => server.kill());
const [line] = await once(createInterface(server.stdout), "line");
const link = line.match(/http:\S+/)[0];
const cluster = `${new URL(link).origin}/clusters/ichor-system/demo`;

async function theLinkWorksOnce(page, stranger) {
  await page.goto(link);
  await sees(page, "1 of 1 machine ready");
  assert.equal((await stranger.goto(link)).status(), 401);
  assert.equal((await stranger.goto(cluster)).status(), 401);
  await inspect(stranger, "signed-out");
  await page.goto(`${cluster}/operations`);
  await sees(page, "No operation yet");
  await inspect(page, "empty");
}

async function aMachineIsApproved(page) {
  await press(page, "Machines");
  await page.getByText("Add a machine").click();
  await page.getByLabel("Address").fill(nodes[1]);
  await page.getByLabel("Name", { exact: true }).fill("w-1");
  await press(page, "Add");

  await page.getByRole("radio", { name: "Worker" }).check();
  assert.equal(await page.getByText("Will be erased").filter({ visible: true }).count(), 0);
  await page.getByRole("radio", { name: "/dev/sda" }).check();
  assert.match(await page.locator(".choice:has(.erased:visible)").innerText(), /^\/dev\/sda/);
  await page.getByRole("radio", { name: "Only" }).first().check();
  await page.getByLabel("Zone").fill("rack-a");
  await page.getByLabel("Host name").fill(MARKUP);
  await confirm(page, "w-1", "Approve");
  await sees(page, /<img src=x.*is no host name/, "[role=alert]");
  assert.equal(await page.getByLabel("Host name").inputValue(), MARKUP);
  await inspect(page, "approve");

  await page.getByLabel("Host name").fill("cp-1");
  await confirm(page, "w-1", "Approve");
  await sees(page, "cp-1 is taken by TalosMachine cp-1", "[role=alert]");
  await page.getByLabel("Host name").fill("w-1");
  await confirm(page, "w-2", "Approve");
  assert.equal((await get("talosmachine/w-1")).spec.approvalState, "pending");
  await confirm(page, "w-1", "Approve");
  await sees(page, /^Ready$/, ".lead .badge");
  await sees(page, "kubelet", "#services");
  const { spec } = await get("talosmachine/w-1");
  assert.deepEqual([spec.role, spec.nodeLabels, spec.network.links.length], ["worker", { "topology.kubernetes.io/zone": "rack-a" }, 1]);
}

async function aPatchIsPreviewedAndSaved(page) {
  await press(page, "Patches");
  await press(page, "New patch");
  await page.getByLabel("Name").fill("swap");
  await page.getByRole("combobox", { name: "For" }).selectOption("role");
  const text = page.getByLabel("Patch, as talosctl takes it");
  await text.fill(`# Less swapping\nmachine:\n  '${MARKUP}': 1\n`);
  await sees(page, MARKUP.slice(0, 8), "#outcome .bad");
  assert.equal(await page.locator(".gutter .bad").innerText(), "3");
  assert.equal(await page.locator("#save").count(), 0);
  await inspect(page, "patch-error");

  const patch = `# Less swapping\nmachine:\n  sysctls:\n    vm.swappiness: "10"\n`;
  await text.fill(patch);
  await sees(page, /1 machine would change.*w-1.*vm\.swappiness.*1 machine would not change.*cp-1/, "#outcome");
  await inspect(page, "patch");
  assert.doesNotMatch(await kubectl("get talosconfigpatches"), /swap/);
  await press(page, "Save");
  await sees(page, /1 of 1\s*Ready$/, "#patch-swap");
  assert.equal((await get("talosconfigpatch/swap")).spec.patch, patch);
  assert.match(await liveConfig(1), /vm\.swappiness/);
  await inspect(page, "patches");

  await page.goto(`${cluster}/machines/w-1/config`);
  await sees(page, "******", ".setting[data-layer=cluster]");
  await inspect(page, "config");
  await press(page, "role: swap");
  assert.equal(await text.inputValue(), patch);
  for (const name of ["domain", "registry"]) {
    await page.goto(`${cluster}/patches/${name}`);
    await sees(page, "Its text is not shown");
  }
  await press(page, "Delete…");
  await sees(page, "2 machines would change");
  await inspect(page, "patch-delete");
}

async function driftAppearsWithoutAReload(page) {
  await page.goto(`${cluster}/machines/w-1`);
  await page.evaluate("window.isSameLoad = true");
  const hosts = "---\napiVersion: v1alpha1\nkind: StaticHostConfig\nname: 192.0.2.99\nhostnames: [hotfix.example.com]\n";
  writeFileSync("edited.yaml", (await liveConfig(1)) + hosts);
  await talosctl(1, "apply-config --file=edited.yaml");
  await sees(page, "hotfix.example.com", "#drift del");
  assert(await page.evaluate("window.isSameLoad"));
  await inspect(page, "machine");

  await press(page, "Overview");
  await sees(page, "Drifted", "#needs-attention");
  await sees(page, "1 of 1 member healthy", "#etcd");
  await inspect(page, "cluster");
  await press(page, "Ichor");
  await inspect(page, "fleet");

  await page.goto(`${cluster}/machines/w-1`);
  await press(page, "Review and apply");
  await sees(page, "hotfix.example.com", "del");
  await inspect(page, "release");
  await confirm(page, "w-1", "Apply");
  await sees(page, /^Ready$/, ".lead .badge");
  assert.doesNotMatch(await liveConfig(1), /hotfix/);
}

async function markupStaysText(page) {
  await press(page, "Logs");
  await press(page, "kubelet");
  await sees(page, "Following", "#log p");
  await fault(1, "log", "kubelet", `${MARKUP} with ${process.env.PASSWORD}`);
  await sees(page, `${MARKUP} with ******`, "#log pre");
  await inspect(page, "logs");

  const nodeLabels = { "topology.kubernetes.io/zone": MARKUP };
  await apply("TalosMachine", "odd", { clusterRef: { name: "demo" }, endpoint: "127.0.0.1:1", approvalState: "rejected", hostname: MARKUP, nodeLabels });
  await page.goto(`${cluster}/machines/odd`);
  await sees(page, `Host name${MARKUP}`, "#about");
  await sees(page, `zone=${MARKUP}`, "#about");
  await inspect(page, "markup");
}

async function machinesAreSearchedAndSorted(page) {
  const names = async () => (await page.locator("tbody td:first-child").allInnerTexts()).join();
  await press(page, "Machines");
  await sees(page, MARKUP, "#machine-odd");
  await inspect(page, "machines");
  assert.equal(await names(), "cp-1,odd,w-1");
  await press(page, "Name");
  await page.waitForURL(/sort=-name/);
  assert.equal(await names(), "w-1,odd,cp-1");
  await page.keyboard.press("/");
  await page.keyboard.type("rack-a");
  await sees(page, "1 of 3 machines");
  assert.equal(await names(), "w-1");
  assert.equal(await page.evaluate("document.activeElement.value"), "rack-a");

  await page.goto(`${cluster}/machines/odd/delete`);
  await confirm(page, "odd", "Delete");
  await sees(page, "2 machines", ".lead");
}

async function aBackupIsTaken(page) {
  mkdirSync("backups");
  await apply("TalosEtcdBackup", "nightly", { clusterRef: { name: "demo" }, schedule: "0 3 1 1 *", destination: { url: `file://${resolve("backups")}` } });
  const files = () => readdirSync("backups", { recursive: true }).filter((name) => name.endsWith(".age")).length;
  await page.goto(`${cluster}/backups`);
  await sees(page, "from cp-1", "#backup-nightly");
  await press(page, "Back up now");
  await until("a second backup", () => files() >= 2);
  await sees(page, "in 10 years", "#ca-talos");
  await inspect(page, "backups");
}

async function aRebootThatIsDeclinedLeavesNothingOpen(page) {
  await page.goto(`${cluster}/machines/w-1`);
  await press(page, "Reboot…");
  await sees(page, "1 machine, 1 reboot");
  await inspect(page, "reboot");
  await press(page, "Cancel");
  await sees(page, "Aborted", ".lead");
}

async function anUpgradeIsFollowedToItsEnd(page) {
  const windows = [{ start: `0 3 1 ${((new Date().getUTCMonth() + 3) % 12) + 1} *`, duration: "1h" }];
  await edit("taloscluster/demo", { spec: { upgradeStrategy: { windows } } });
  await page.goto(`${cluster}/upgrade`);
  await page.getByLabel("Talos", { exact: true }).fill("v1.14.4");
  await press(page, "Show the path");
  await sees(page, "Talos v1.14.4", ".hops");
  await inspect(page, "upgrade");
  assert.equal((await get("taloscluster/demo")).spec.talosVersion, "v1.14.3");
  await confirm(page, "demo", "Start the upgrade");
  await sees(page, /Running.*window/, "tr");
  await inspect(page, "operations");

  await press(page, "Overview");
  await sees(page, "Waiting", "#tile-w-1");
  await inspect(page, "cluster-upgrading");
  await press(page, "Upgrade to Talos v1.14.4");
  await sees(page, /opens in \d+ days/, "#about");
  await press(page, "Pause");
  await sees(page, "Paused", ".lead");
  await press(page, "Resume");
  await sees(page, "Running", ".lead");
  await page.evaluate("window.isSameLoad = true");
  await edit("taloscluster/demo", { spec: { upgradeStrategy: { windows: null } } });
  await sees(page, "Completed", ".lead");
  assert(await page.evaluate("window.isSameLoad"));
  await page.locator("#turns-w-1 rect.good").waitFor();
  await inspect(page, "operation");
}

async function whatGitOwnsIsOfferedToCopy(page) {
  await kubectl("label taloscluster/demo kustomize.toolkit.fluxcd.io/name=demo kustomize.toolkit.fluxcd.io/namespace=flux-system");
  await press(page, "Overview");
  await sees(page, "Git", "h1");
  await press(page, "Suspend");
  await sees(page, "spec:\n  suspend: true", "pre");
  await inspect(page, "git");
  assert(!(await get("taloscluster/demo")).spec.suspend);
}

async function aLostApiAndALostServerAreShown(page) {
  await page.goto(cluster);
  await page.locator("#pulse").waitFor();
  await fault(0, "power-off");
  await sees(page, "The Kubernetes API does not answer", "#connection");
  await sees(page, "Needs attention");
  await fault(0, "power-on");
  await page.locator("#pulse").waitFor();
  server.kill();
  await sees(page, "Disconnected", "#connection");
  await inspect(page, "disconnected");
}

await withBrowser(async (open) => {
  const [page, stranger] = [await open(), await open()];
  for (const part of [
    theLinkWorksOnce,
    aMachineIsApproved,
    aPatchIsPreviewedAndSaved,
    driftAppearsWithoutAReload,
    markupStaysText,
    machinesAreSearchedAndSorted,
    aBackupIsTaken,
    aRebootThatIsDeclinedLeavesNothingOpen,
    anUpgradeIsFollowedToItsEnd,
    whatGitOwnsIsOfferedToCopy,
    aLostApiAndALostServerAreShown,
  ]) {
    await step(part.name, () => part(page, stranger));
  }
});
