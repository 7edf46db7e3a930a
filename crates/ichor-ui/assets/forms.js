// What forms and buttons do beyond HTML. The handlers are on `main`, since live updates replace what is in it.

const SEARCH_DELAY_MS = 150;

/**
 * @param {HTMLElement} main
 * @param {() => void} onNewAddress
 */
export function attachForms(main, onNewAddress) {
  /** @type {number | undefined} */
  let search;
  main.addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement)) return;
    const { form, dataset, value } = target;
    if (dataset.expects) {
      target.setCustomValidity(value.trim() === dataset.expects ? "" : `Type ${dataset.expects} to go ahead.`);
    } else if (target.type === "search" && form) {
      const url = new URL(location.href);
      url.searchParams.set("q", value);
      clearTimeout(search);
      search = setTimeout(() => {
        history.replaceState(null, "", url);
        onNewAddress();
      }, SEARCH_DELAY_MS);
    }
  });

  main.addEventListener("click", (event) => {
    if (!(event.target instanceof HTMLElement)) return;
    if (event.target.matches("[data-copy]")) copy(event.target);
    if (event.target.matches("[data-back]") && history.length > 1) {
      event.preventDefault();
      history.back();
    }
  });

  document.addEventListener("click", ({ target }) => {
    for (const menu of main.querySelectorAll("details.menu[open]")) {
      if (target instanceof Node && !menu.contains(target)) menu.removeAttribute("open");
    }
  });

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    const field = main.querySelector("input[type=search]");
    const menu = main.querySelector("details.menu[open]");
    if (event.key === "Escape" && menu) {
      menu.removeAttribute("open");
      menu.querySelector("summary")?.focus();
    }
    if (event.key === "/" && !isTyping && field instanceof HTMLInputElement) {
      event.preventDefault();
      field.focus();
    }
  });
}

/** @param {HTMLElement} button */
async function copy(button) {
  const text = button.closest("figure")?.querySelector("pre");
  if (!text) return;
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection()?.selectAllChildren(text);
  }
}
