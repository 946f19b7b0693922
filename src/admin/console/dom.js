/** @import { Child } from "./types.js" */

/** Control and format characters, including bidirectional overrides, with which a model could disguise a tool call. */
const INVISIBLE_CHARACTERS = /(?![\n\t\u200d])[\p{Cc}\p{Cf}]/gu;

/**
 * Flattens `child` into DOM nodes. A string becomes a text node and is never parsed as HTML.
 * @param {Child} child
 * @returns {Node[]}
 */
export function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (typeof child !== "string") return child ? [child] : [];
  return [new Text(child.replace(INVISIBLE_CHARACTERS, (char) => `\\u{${char.codePointAt(0)?.toString(16) ?? ""}}`))];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean>} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) setAttribute(element, name, value === true ? "" : value);
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The content security policy forbids the attribute, but not the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Node} node */
function getNodeKey(node) {
  return node instanceof HTMLElement ? `${node.tagName} ${node.dataset.key ?? ""}` : node.nodeName;
}

/**
 * Replaces the children of `parent` with `content`, reusing nodes to preserve focus and selection. An element with
 * a `data-key` is never reused for another key.
 * @param {HTMLElement} parent
 * @param {Child} content
 */
export function updateChildren(parent, content) {
  const reusableNodes = Map.groupBy([...parent.childNodes], getNodeKey);
  const nextChildren = toNodes(content).map((newNode) => {
    const oldNode = reusableNodes.get(getNodeKey(newNode))?.shift();
    if (oldNode) patchNode(oldNode, newNode);
    return oldNode ?? newNode;
  });
  for (const node of [...reusableNodes.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nextChildren) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} oldNode
 * @param {Node} newNode
 */
function patchNode(oldNode, newNode) {
  if (oldNode instanceof HTMLElement && newNode instanceof HTMLElement) {
    for (const name of oldNode.getAttributeNames()) if (!newNode.hasAttribute(name)) oldNode.removeAttribute(name);
    for (const { name, value } of newNode.attributes)
      if (oldNode.getAttribute(name) !== value) setAttribute(oldNode, name, value);
    oldNode.onclick = newNode.onclick;
    updateChildren(oldNode, [...newNode.childNodes]);
  } else if (oldNode.nodeValue !== newNode.nodeValue) {
    oldNode.nodeValue = newNode.nodeValue;
  }
}

/** @param {string} id */
export function getElementById(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
