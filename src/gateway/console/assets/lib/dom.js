// Elements are built from nodes and text, never from markup, so what users wrote stays text.

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Element, Props>} */
const handlersOf = new WeakMap();

/**
 * Builds an HTML element. A function is an event handler; false, null and undefined leave an attribute out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} [props]
 * @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  return fill(document.createElement(tag), props, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Props} props
 * @param {...Child} children
 */
export function svg(tag, props, ...children) {
  return fill(document.createElementNS(SVG, tag), props, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Props} props
 * @param {Child} children
 */
function fill(element, props, children) {
  /** @type {Props} */
  const handlers = {};
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") handlers[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  setHandlers(element, handlers);
  element.append(...nodes(children));
  return element;
}

/** @param {Element} element @param {Props} handlers */
function setHandlers(element, handlers) {
  for (const name of Object.keys(handlersOf.get(element) ?? {})) Reflect.set(element, name, null);
  handlersOf.set(element, handlers);
  Object.assign(element, handlers);
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [typeof child === "string" ? new Text(child) : child];
}

/**
 * Makes `parent` show `content`, keeping the elements that are already there. That is what lets a page
 * refresh under someone's hands: focus, typing, selection, scrolling and open sections all stay.
 * Siblings are matched by tag, `data-key` and order.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(content));
  // A row that changes places loses focus on the way.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Element} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const unused = Map.groupBy([...parent.childNodes], identity);
  const children = wanted.map((next) => {
    const present = unused.get(identity(next))?.shift();
    if (present) update(present, next);
    return present ?? next;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const child of children) {
    if (child === place) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.tagName} ${node.getAttribute("data-key") ?? ""}` : "";
}

/** @param {Node} present @param {Node} next */
function update(present, next) {
  if (!(present instanceof Element && next instanceof Element)) {
    if (present.nodeValue !== next.nodeValue) present.nodeValue = next.nodeValue;
    return;
  }
  for (const name of new Set([...present.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    // Whether a <details> is open is the reader's choice.
    if (name === "open" || value === present.getAttribute(name)) continue;
    if (value === null) present.removeAttribute(name);
    else present.setAttribute(name, value);
  }
  setHandlers(present, handlersOf.get(next) ?? {});
  patchChildren(present, [...next.childNodes]);
}

/** One of the fixed regions of index.html. @param {"bar" | "page" | "about" | "notices"} id */
export function region(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * The fields of the form that is handling `event`, which the browser then does not submit.
 * @param {Event} event
 */
export function formValues(event) {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
  return /** @type {Record<string, string>} */ (Object.fromEntries(fields));
}
