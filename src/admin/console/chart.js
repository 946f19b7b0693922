import { h } from "./dom.js";

/**
 * @typedef {{ name: string, tone: string }} Layer
 * @typedef {{ label: string, title: string, values: number[], warning?: string }} Column
 */

/**
 * Rounds `maxValue` up to a number that suits an axis with four divisions.
 * @param {number} maxValue
 */
function computeAxisMax(maxValue) {
  if (maxValue <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(maxValue));
  return unit * ([1, 1.2, 1.6, 2, 4, 6, 8].find((multiple) => multiple * unit >= maxValue) ?? 10);
}

/** @param {number[]} values */
export const sumValues = (values) => values.reduce((total, value) => total + value, 0);

/** @param {Layer[]} layers */
export const renderLegend = (layers) =>
  h(
    "ul",
    { class: "legend" },
    layers.map(({ name, tone }) => h("li", {}, h("i", { class: tone }), name)),
  );

/**
 * Renders stacked columns, each with a tooltip of its values.
 * @param {{ summary: string, layers: Layer[], columns: Column[], format: (value: number) => string }} chart
 */
export function renderColumnChart({ summary, layers, columns, format }) {
  const axisMax = computeAxisMax(Math.max(...columns.map(({ values }) => sumValues(values))));
  const maxLabelLength = Math.max(...columns.map(({ label }) => label.length));
  const labelInterval = Math.ceil(columns.length / (maxLabelLength > 3 ? 7 : 16));
  const columnElements = columns.map(({ label, title, values, warning }, index) => {
    const segments = layers.map((layer, i) => ({ ...layer, value: values[i] ?? 0 }));
    const tooltipRows = segments.map(({ name, value }) => h("span", {}, name, h("b", {}, format(value))));
    return h(
      "div",
      { class: index < columns.length / 2 ? "column" : "column right-half" },
      segments.map(
        ({ tone, value }) => value > 0 && h("i", { class: tone, style: `height: ${(100 * value) / axisMax}%` }),
      ),
      warning && h("em", {}, "▲"),
      index % labelInterval === 0 && h("small", {}, label),
      h("div", { class: "tooltip" }, h("strong", {}, title), tooltipRows, warning),
    );
  });
  const ticks = [4, 3, 2, 1, 0].map((tick) => h("div", {}, h("small", {}, format((axisMax * tick) / 4))));
  return h(
    "div",
    { class: "chart", role: "img", "aria-label": summary },
    h("div", { class: "grid" }, ticks),
    h("div", { class: columns.length > 90 ? "columns dense" : "columns" }, columnElements),
  );
}

/**
 * Renders a horizontal bar in which each segment fills `ratio` of the width.
 * @param {[share: number, tone: string][]} segments
 */
export const renderMeter = (segments) =>
  h(
    "div",
    { class: "meter", "aria-hidden": "true" },
    segments.map(([ratio, tone]) => h("i", { class: tone, style: `width: ${100 * Math.min(ratio || 0, 1)}%` })),
  );
