/** @import { Child, Route } from "./types.js" */
import { formatQueryString } from "./api.js";
import { getElementById, h, updateChildren } from "./dom.js";
import { formatRelativeTime } from "./format.js";

/** @type {Record<string, string | undefined>} */
const TONES = {
  running: "live",
  completed: "good",
  ran: "good",
  approved: "good",
  requested: "plain",
  abandoned: "plain",
  pending: "warn",
  denied: "bad",
  failed: "bad",
  loop: "bad",
  stopped: "bad",
};

/**
 * @param {string} text
 * @param {string} tone
 */
export const renderBadge = (text, tone = TONES[text] ?? "warn") => h("span", { class: `badge ${tone}` }, text);

/** @param {Child[]} text */
export const renderMuted = (...text) => h("span", { class: "muted" }, text);

/** @param {Child[]} text */
export const renderEmptyState = (...text) => h("p", { class: "empty" }, text);

/** @param {string} time */
export const renderTime = (time) =>
  h("time", { datetime: time, title: new Date(time).toLocaleString() }, formatRelativeTime(time));

/**
 * @param {string} id
 * @param {string} team
 */
export const renderRunLink = (id, team) =>
  h("a", { class: "id", href: `#/runs/${encodeURIComponent(id)}${formatQueryString({ team })}`, title: id }, id);

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child} aside
 */
export const renderCard = (title, content, aside = null) =>
  h("section", { class: "card", "data-key": title }, h("header", {}, h("h2", {}, title), aside), content);

/** @param {[label: string, value: Child, note: Child][]} entries */
export const renderStats = (entries) =>
  h(
    "dl",
    { class: "stats" },
    entries.map(([label, value, note]) => h("div", {}, h("dt", {}, label), h("dd", {}, value), h("dd", {}, note))),
  );

/**
 * @template Row
 * @param {Row[]} rows
 * @param {{ title: string, cell: (row: Row) => Child, numeric?: boolean }[]} columns
 * @param {(row: Row) => string} [getKey]
 */
export function renderTable(rows, columns, getKey) {
  const head = columns.map(({ title, numeric }) => h("th", { scope: "col", class: numeric ? "numeric" : "" }, title));
  const body = rows.map((row) =>
    h(
      "tr",
      { "data-key": getKey?.(row) ?? "" },
      columns.map(({ cell, numeric }) => h("td", { class: numeric ? "numeric" : "" }, cell(row))),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * Shows `text` as a notification for five seconds.
 * @param {string} text
 */
export function showNotification(text) {
  const note = h("span", { "data-key": String(Date.now()) }, text);
  updateChildren(getElementById("notice"), note);
  setTimeout(() => note.remove(), 5000);
}

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {Record<string, string | boolean>} attributes
 */
export function renderButton(label, action, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.onclick = async () => {
    try {
      await action();
    } catch (error) {
      showNotification(/** @type {Error} */ (error).message);
    }
  };
  return element;
}

/**
 * @param {string} label
 * @param {Child} control
 */
export const renderField = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * Renders a control for the query parameter `name`: a text input, or a select if `choices` is given.
 * @param {Route} route
 * @param {string} name
 * @param {string[]} [choices]
 */
export function renderFilter(route, name, choices) {
  const control = choices
    ? h("select", {}, new Option("any", ""), ...choices.map((choice) => new Option(choice)))
    : h("input", { type: "search", placeholder: "any", spellcheck: "false" });
  control.value = route.get(name);
  control.oninput = () => route.set({ [name]: control.value.trim(), cursor: "" });
  return renderField(name, control);
}

/**
 * @param {Route} route
 * @param {string[]} names
 */
export const getFilterValues = (route, names) => Object.fromEntries(names.map((name) => [name, route.get(name)]));

/**
 * @param {Route} route
 * @param {string | null} nextCursor
 */
export const renderPager = (route, nextCursor) =>
  h(
    "div",
    { class: "pager" },
    route.get("cursor") !== "" && renderButton("Newest", () => route.set({ cursor: "" }), { "data-key": "newest" }),
    nextCursor !== null && renderButton("Older", () => route.set({ cursor: nextCursor }), { "data-key": "older" }),
  );
