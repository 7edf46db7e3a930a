// The UI as `ichor install` deploys it, under its own service account, behind a real OpenID provider.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer as createWebServer, request } from "node:http";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";

import { confirm, inspect, press, sees, withBrowser } from "./browser.js";
import { apply, get, ichor, kubectl, step, until } from "./lab.js";
import { startProvider } from "./provider.js";

const PEOPLE = {
  "system:admin": { email: "system:admin" },
  master: { groups: ["admins", "system:masters"] },
  unverified: { groups: ["admins"], email_verified: false },
  stranger: {},
  brief: { groups: ["viewers"], seconds: 20 },
  viewer: { groups: ["viewers"] },
  operator: { groups: ["operators"] },
  admin: { groups: ["admins"] },
};

async function listen(server) {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

let podAddress;
const origin = await listen(createServer((socket) => pipeline(socket, connect(8080, podAddress), socket, () => {})));
const cluster = `${origin}/clusters/ichor-system/demo`;
const client = { client_id: "ichor", client_secret: process.env.PASSWORD, redirect_uris: [`${origin}/login/callback`] };
const issuer = await startProvider(client, (name) => ({ email: `${name}@example.com`, email_verified: true, ...PEOPLE[name] }));

/** A request as no browser would allow it to be made. */
async function send(url, headers = {}, body = undefined) {
  const type = { "content-type": "application/x-www-form-urlencoded" };
  const [response] = await once(request(url, { method: body === undefined ? "GET" : "POST", headers: { ...type, ...headers }, agent: false }).end(body), "response");
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

async function signIn(open, name) {
  const page = await open();
  await page.goto(cluster);
  await page.locator("input").fill(name);
  await page.keyboard.press("Enter");
  await page.waitForURL(`${origin}/**`);
  return page;
}

async function cookieOf(page) {
  const cookies = (await page.context().cookies()).filter(({ name }) => name.startsWith("ichor-session"));
  assert.deepEqual(cookies.map(({ httpOnly, sameSite }) => [httpOnly, sameSite]), [[true, "Lax"]]);
  return `${cookies[0].name}=${cookies[0].value}`;
}

/** All that people can change, without what the operator does. */
async function wishes() {
  const { items } = await get("talosclusters,talosmachines,talosconfigpatches,talosoperations,talosupgrades");
  return items.map(({ metadata: { name, annotations }, spec }) => ({ name, annotations, spec }));
}

async function itIsInstalled() {
  await kubectl(`create secret generic ichor-ui --from-literal=client-secret=${client.client_secret}`);
  const modules = "--enable clusters,upgrades --talosconfig demo/talosconfig";
  await ichor(`install ${modules} --image ${process.env.IMAGE} --replicas 1 --public-url ${origin} --oidc-issuer ${issuer} --oidc-client-id ichor`);
  for (const role of ["viewer", "operator", "admin"]) {
    await kubectl(`create clusterrolebinding ${role}s --clusterrole=ichor-${role} --group=oidc:${role}s`);
  }
  const maintenance = { windows: [{ start: `0 3 1 ${((new Date().getUTCMonth() + 3) % 12) + 1} *`, duration: "1h" }] };
  await apply("TalosUpgrade", "nodes", { talos: { version: "v1.14.4" }, maintenance }, "tuppr.home-operations.com/v1alpha1");
  podAddress = await until("the UI's pod", async () => (await get("pods --selector=app.kubernetes.io/name=ichor-ui")).items[0]?.status.podIP);
  await until("the UI to answer", () => send(`${origin}/healthz`).catch(() => undefined));
}

async function withoutALoginThereIsNothing() {
  for (const url of [origin, cluster, `${cluster}/machines/cp-1/config`, `${cluster}/machines/cp-1/logs/lines`]) {
    for (const headers of [{}, { accept: "text/event-stream" }, { cookie: `ichor-session-${new URL(origin).port}=guessed` }]) {
      const answer = await send(url, headers);
      assert.equal(answer.status, 401);
      assert.doesNotMatch(answer.text, /demo|cp-1/);
    }
  }
  assert.equal((await send(`${cluster}/suspension`, { origin }, "suspend=true")).status, 401);
  assert.equal((await send(`${origin}/login/callback?code=a&state=b`)).status, 403);
  const policy = (await send(origin)).headers["content-security-policy"];
  assert.match(policy, /^default-src 'none'; script-src 'self'; style-src 'self';.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe|\*|http/);
}

async function someNamesAreRefused(open) {
  for (const [name, why] of [["system:admin", "begin with system:"], ["master", "begin with system:"], ["unverified", "not verified"]]) {
    const page = await signIn(open, name);
    await sees(page, why);
    assert.equal((await page.request.get(cluster)).status(), 401);
  }
  const page = await signIn(open, "stranger");
  await sees(page, `User "oidc:stranger@example.com" cannot get resource "talosclusters"`);
  await inspect(page, "forbidden");
}

async function aLoginExpires(open) {
  const page = await signIn(open, "brief");
  const cookie = await cookieOf(page);
  await sees(page, "You are signed out", "#connection");
  assert.equal((await send(cluster, { cookie })).status, 401);
}

async function aViewerSeesAndCannotWrite(open) {
  const page = await signIn(open, "viewer");
  await sees(page, "1 of 1 member healthy", "#etcd");
  assert.equal(await page.locator("main button, main .button").count(), 0);
  await inspect(page, "viewer");
  await page.goto(`${cluster}/machines/cp-1/config`);
  await sees(page, "******", ".setting[data-layer=cluster]");
  assert.equal((await page.goto(`${cluster}/machines/cp-1/logs`)).status(), 403);

  const [cookie, before] = [await cookieOf(page), await wishes()];
  assert.equal((await send(`${cluster}/machines/cp-1/logs/lines`, { cookie })).status, 403);
  const admin = await signIn(open, "admin");
  const shown = async (path) => {
    await admin.goto(cluster + path);
    return `shown=${await admin.locator("[name=shown]").inputValue()}`;
  };
  for (const [url, body] of [
    [`${cluster}/suspension`, "suspend=true"],
    [`${cluster}/machines`, "address=127.0.0.1:1&name=new"],
    [`${cluster}/machines/cp-1/request`, "type=reboot"],
    [`${cluster}/machines/cp-1/reject`, `confirm=cp-1&${await shown("/machines/cp-1/reject")}`],
    [`${cluster}/machines/cp-1/delete`, `confirm=cp-1&${await shown("/machines/cp-1/delete")}`],
    [`${cluster}/patches/domain/delete`, `confirm=domain&${await shown("/patches/domain/delete")}`],
    [`${cluster}/new-patch`, "name=new&layer=cluster&text=machine:+{}&action=save"],
    [`${cluster}/upgrade`, "talos=v1.14.4&kubernetes=v1.36.3"],
    [`${origin}/upgrades/talos/nodes/pause`, ""],
  ]) {
    assert.equal((await send(url, { cookie, origin }, body)).status, 403, url);
  }
  assert.deepEqual(await wishes(), before);

  await press(page, "Sign out");
  await sees(page, "You have signed out");
  assert.equal((await send(cluster, { cookie })).status, 401);
}

async function anOperatorSteersAndCannotPatch(open) {
  const page = await signIn(open, "operator");
  assert.equal((await page.goto(`${cluster}/new-patch`)).status(), 403);
  await page.goto(`${cluster}/machines/cp-1/logs`);
  await sees(page, "Following", "#log p");
  await page.getByText("More").click();
  await press(page, "Restart the kubelet…");
  await confirm(page, "cp-1", "Approve");
  await sees(page, "Completed", ".lead");
}

async function otherSitesAndHostsFail(open) {
  const page = await signIn(open, "admin");
  const [cookie, before] = [await cookieOf(page), await wishes()];
  assert.equal((await send(cluster, { cookie, host: "rebound.example.com" })).status, 421);
  assert.equal((await send(`${cluster}/suspension`, { cookie }, "suspend=true")).status, 403);
  assert.equal((await send(`${cluster}/machines/cp-1/delete`, { cookie, origin }, "confirm=cp-2")).status, 422);

  // It differs only in its port, so the browser does send the cookie along.
  const form = `<form method="post" action="${cluster}/suspension"><button name="suspend" value="true">Win</button></form>`;
  await page.goto(await listen(createWebServer((_, response) => response.setHeader("content-type", "text/html").end(form))));
  await press(page, "Win");
  await sees(page, "comes from another site", "body");
  assert.deepEqual(await wishes(), before);

  await page.goto(cluster);
  await press(page, "Suspend");
  await sees(page, "This cluster is suspended");
  await press(page, "Resume");
  await page.getByRole("button", { name: "Resume" }).click();
  await page.getByRole("button", { name: "Suspend" }).waitFor();
}

async function tupprsUpgradesAreShownAndPaused(open) {
  const page = await signIn(open, "admin");
  await press(page, "Operations");
  await press(page, "TalosUpgrade/nodes");
  await sees(page, /opens in \d+ days/, "#about");
  await press(page, "Pause");
  await sees(page, "Paused", ".lead");
  await inspect(page, "tuppr");
  assert.equal((await get("talosupgrade/nodes")).metadata.annotations["tuppr.home-operations.com/suspend"], "true");
}

await withBrowser(async (open) => {
  for (const part of [
    itIsInstalled,
    withoutALoginThereIsNothing,
    someNamesAreRefused,
    aLoginExpires,
    aViewerSeesAndCannotWrite,
    anOperatorSteersAndCannotPatch,
    otherSitesAndHostsFail,
    tupprsUpgradesAreShownAndPaused,
  ]) {
    await step(part.name, () => part(open));
  }
});
