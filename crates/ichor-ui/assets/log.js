// A service's log, which follows its end unless the reader has scrolled away.

const MOST_RUNS = 2000;
const RETRY_MS = 3000;

/** @param {HTMLElement} box */
export function followLog(box) {
  const [lines, status] = [box.querySelector("pre"), box.querySelector("p")];
  if (!lines || !status) return;
  /** @type {EventSource | undefined} */
  let source;
  /** @type {number | undefined} */
  let retry;

  const connect = () => {
    source?.close();
    clearTimeout(retry);
    if (document.hidden) return;
    let isFresh = true;
    source = new EventSource(box.dataset.lines ?? "");
    source.addEventListener("lines", (event) => {
      const isAtEnd = isFresh || lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
      // Each stream begins with the last lines, which the one before has shown.
      if (isFresh) lines.replaceChildren();
      isFresh = false;
      lines.append(JSON.parse(event.data).replace(/(.)$/, "$1\n"));
      while (lines.childNodes.length > MOST_RUNS) lines.firstChild?.remove();
      if (isAtEnd) lines.scrollTop = lines.scrollHeight;
      status.textContent = "Following";
    });
    source.addEventListener("end", (event) => pause(`Not following: ${JSON.parse(event.data)}. Trying again…`));
    source.addEventListener("error", () => pause("Disconnected. Trying again…"));
  };

  /** @param {string} why */
  const pause = (why) => {
    source?.close();
    status.textContent = why;
    retry = setTimeout(connect, RETRY_MS);
  };

  document.addEventListener("visibilitychange", connect);
  connect();
}
