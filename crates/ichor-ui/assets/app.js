// Every page works without this. It keeps pages current, and makes forms quicker.

import { attachEditor } from "./editor.js";
import { attachForms } from "./forms.js";
import { LivePage } from "./live.js";
import { followLog } from "./log.js";

function switchTheme() {
  const root = document.documentElement;
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
  localStorage.setItem("ichor-theme", root.dataset.theme);
}

const main = document.getElementById("main");
const editor = document.getElementById("editor");
const log = document.getElementById("log");

document.getElementById("theme")?.addEventListener("click", switchTheme);
if (main) {
  const page = main.hasAttribute("data-live") ? new LivePage(main) : undefined;
  attachForms(main, () => page?.connect());
}
if (editor instanceof HTMLFormElement) attachEditor(editor);
if (log) followLog(log);
