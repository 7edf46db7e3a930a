// Not a module, so that it runs before the first paint.
try {
  const chosen = localStorage.getItem("ichor-theme");
  if (chosen) document.documentElement.dataset.theme = chosen;
} catch {
  // Storage may be forbidden, and the system's theme then holds.
}
