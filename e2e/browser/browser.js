// Chromium, and what must hold of every page that it is shown.

import assert from "node:assert/strict";
import { appendFileSync, existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { PATIENCE_MS } from "./lab.js";

export const MARKUP = `<img src=x id=injected onerror="alert(1)"><b>&amp;`;
const DESK = { width: 1280, height: 800 };
const PHONE = { width: 375, height: 740 };

const record = (text) => appendFileSync("pages.log", `${text}\n`);

/** Runs `scenario` with a way to open windows that share no cookies. */
export async function withBrowser(scenario) {
  const places = process.env.PATH.split(delimiter).flatMap((dir) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(dir, name)));
  const executablePath = places.find(existsSync);
  assert(executablePath, "chromium is not on PATH");
  // No name resolves, so neither a page nor the browser itself can reach beyond loopback.
  const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"] });
  const offences = [];
  try {
    await scenario(() => openWindow(browser, offences));
    assert.deepEqual(offences, []);
  } catch (error) {
    for (const page of browser.contexts().flatMap((context) => context.pages())) {
      console.error(`${page.url()}\n${await page.innerText("body")}\n`);
    }
    throw error;
  } finally {
    await browser.close();
  }
}

async function openWindow(browser, offences) {
  const context = await browser.newContext({ viewport: DESK, reducedMotion: "reduce" });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  page.on("pageerror", (error) => offences.push(`${error}`));
  page.on("dialog", (dialog) => offences.push(`a script ran: ${dialog.message()}`));
  page.on("console", (line) => line.text().includes("Content Security Policy") && offences.push(line.text()));
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || offences.push(`loaded ${request.url()}`));
  page.on("response", async (response) => {
    // A redirect has no body, and a stream has no end.
    record(JSON.stringify(await response.allHeaders().catch(() => "")) + (await response.text().catch(() => "")));
  });
  const protocol = await context.newCDPSession(page);
  protocol.on("Network.eventSourceMessageReceived", ({ data }) => record(data));
  await protocol.send("Network.enable");
  return page;
}

/** Waits until the page has this text, without reloading it. */
export const sees = (page, text, within = "main") => page.locator(within).filter({ hasText: text }).first().waitFor();

export const press = (page, name) =>
  page.getByRole("button", { name, exact: true }).or(page.getByRole("link", { name, exact: true })).first().click();

export async function confirm(page, name, button) {
  await page.getByLabel("To go ahead, type").fill(name);
  await page.getByRole("button", { name: button, exact: true }).click();
}

/** Checks the page as it is, in both themes and on a phone. */
export async function inspect(page, name) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const [look, colorScheme, size] of [["dark", "dark", DESK], ["phone", "light", PHONE], ["light", "light", DESK]]) {
    await Promise.all([page.emulateMedia({ colorScheme }), page.setViewportSize(size)]);
    const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)), [], `${name}, ${look}`);
    assert((await page.evaluate("document.documentElement.scrollWidth")) <= size.width, `${name} is too wide, ${look}`);
    if (process.env.SCREENSHOTS) {
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${look}.png`), fullPage: true, caret: "initial" });
    }
  }
  assert.equal(await page.locator("#injected").count(), 0, `markup took effect in ${name}`);
}
