// Makes one tree look like another, keeping the elements that stay: their focus, scrolling and what was typed.

/**
 * @param {Element} old
 * @param {Element} wanted
 */
export function morph(old, wanted) {
  if (old.hasAttribute("data-keep") || old.isEqualNode(wanted)) return;
  const isTheReaders = (/** @type {string} */ name) => name === "open" && old instanceof HTMLDetailsElement;
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !isTheReaders(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value && !isTheReaders(name)) old.setAttribute(name, value);
  }
  morphChildren(old, wanted);
}

/**
 * @param {Element} parent
 * @param {ParentNode} wantedParent
 */
export function morphChildren(parent, wantedParent) {
  const wantedKeys = new Set([...wantedParent.children].map(keyOf));
  /** @type {Map<string, Element[]>} */
  const spare = new Map();
  for (const child of [...parent.children]) {
    const key = keyOf(child);
    if (wantedKeys.has(key)) spare.set(key, [...(spare.get(key) ?? []), child]);
    else child.remove();
  }

  let next = parent.firstChild;
  for (const wanted of [...wantedParent.childNodes]) {
    /** @type {Node} */
    let node = wanted;
    if (wanted instanceof Element) {
      const old = spare.get(keyOf(wanted))?.shift();
      if (old) morph(old, wanted);
      node = old ?? wanted;
    } else if (next instanceof Text) {
      if (next.data !== wanted.textContent) next.data = wanted.textContent ?? "";
      node = next;
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  while (next) {
    const left = next;
    next = next.nextSibling;
    left.remove();
  }
}

/**
 * A form is known by its target too, so that a focused Pause never turns into a Resume.
 * @param {Element} element
 * @returns {string}
 */
function keyOf(element) {
  return [element.tagName, element.getAttribute("id"), element.getAttribute("action"), element.classList[0]].join(" ");
}

/**
 * @param {string} html from this server, which has escaped all that is text in it
 * @returns {DocumentFragment}
 */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}
