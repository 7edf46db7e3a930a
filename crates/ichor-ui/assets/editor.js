// The patch editor: line numbers, and a preview that follows the typing.

import { morph, parse } from "./morph.js";

const PREVIEW_DELAY_MS = 400;

/** @param {HTMLFormElement} form */
export function attachEditor(form) {
  const [text, gutter, outcome] = [
    form.querySelector("textarea"),
    form.querySelector(".gutter"),
    document.getElementById("outcome"),
  ];
  if (!text || !gutter || !outcome) return;
  /** @type {number | undefined} */
  let timer;
  let latest = new AbortController();

  const number = () => {
    const lines = text.value.split("\n").map((_, index) => {
      const line = document.createElement("span");
      line.textContent = `${index + 1}`;
      line.classList.toggle("bad", line.textContent === outcome.dataset.errorLine);
      return line;
    });
    gutter.replaceChildren(...lines);
    gutter.scrollTop = text.scrollTop;
  };

  const preview = async () => {
    const { signal } = (latest = new AbortController());
    const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, `${value}`]));
    const page = await fetch(location.pathname, { method: "POST", body, signal })
      .then(async (answer) => parse(await answer.text()))
      .catch(() => undefined);
    if (signal.aborted) return;
    const fresh = page?.getElementById("outcome");
    if (fresh) {
      morph(outcome, fresh);
    } else {
      outcome.removeAttribute("aria-busy");
      outcome.textContent = `No preview. ${page?.querySelector("h1")?.textContent ?? "Ichor does not answer"}.`;
    }
    number();
  };

  form.addEventListener("input", () => {
    latest.abort();
    clearTimeout(timer);
    timer = setTimeout(preview, PREVIEW_DELAY_MS);
    outcome.setAttribute("aria-busy", "true");
    outcome.querySelector("#save")?.setAttribute("disabled", "");
    number();
  });
  text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
  number();
}
