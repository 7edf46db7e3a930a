// The server sends the page again whenever it differs.

import { morphChildren, parse } from "./morph.js";

const RETRY_MS = 2000;

export class LivePage {
  /** @type {EventSource | undefined} */
  #source;
  /** @type {number | undefined} */
  #retry;
  #isOver = false;
  #main;

  /** @param {HTMLElement} main */
  constructor(main) {
    this.#main = main;
    // A browser gives one host only six connections, so a tab that is not looked at holds none.
    document.addEventListener("visibilitychange", () => this.connect());
    this.connect();
  }

  /** Follows the address that the page has now. */
  connect() {
    this.#source?.close();
    clearTimeout(this.#retry);
    if (document.hidden || this.#isOver) return;
    const source = (this.#source = new EventSource(location.pathname + location.search));
    source.addEventListener("page", (event) => this.#show(event));
    source.addEventListener("last", (event) => {
      this.#show(event);
      this.#isOver = true;
      source.close();
      report("over");
    });
    source.addEventListener("away", (event) => report("stale", `${JSON.parse(event.data)}. What you see may be old.`));
    source.addEventListener("error", () => this.#recover(source));
  }

  /** @param {MessageEvent<string>} event */
  #show(event) {
    morphChildren(this.#main, parse(JSON.parse(event.data)));
    report("live");
  }

  /** @param {EventSource} source */
  async #recover(source) {
    source.close();
    const answer = await fetch(location.href, { method: "HEAD" }).catch(() => undefined);
    if (source !== this.#source) return;
    if (answer?.status === 401) {
      this.#isOver = true;
      report("stale", "You are signed out. Reload the page to sign in.");
    } else {
      report("stale", "Disconnected. What you see may be old. Trying again…");
      this.#retry = setTimeout(() => this.connect(), RETRY_MS);
    }
  }
}

/**
 * @param {"live" | "stale" | "over"} state
 * @param {string} [text]
 */
function report(state, text = "") {
  const [banner, pulse] = [document.getElementById("connection"), document.getElementById("pulse")];
  if (banner && banner.textContent !== text) banner.textContent = text;
  if (pulse) pulse.hidden = state !== "live";
}
