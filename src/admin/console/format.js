/** @import { Caller } from "./types.js" */

const USD_OPTIONS = /** @type {const} */ ({ style: "currency", currency: "USD" });
const centFormat = new Intl.NumberFormat("en-US", USD_OPTIONS);
const subCentFormat = new Intl.NumberFormat("en-US", { ...USD_OPTIONS, maximumSignificantDigits: 2 });
const compactFormat = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const relativeTimeFormat = new Intl.RelativeTimeFormat("en", { style: "short" });

/** @param {number} usd */
export const formatUsd = (usd) =>
  usd !== 0 && Math.abs(usd) < 0.095 ? subCentFormat.format(usd) : centFormat.format(usd);

/** @param {number} number */
export const formatCount = (number) =>
  number < 1_000_000 ? number.toLocaleString("en-US") : compactFormat.format(number);

/**
 * @param {number} number
 * @param {string} noun
 */
export const formatQuantity = (number, noun) => `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {number} numerator
 * @param {number} denominator
 */
export function formatPercent(numerator, denominator = 1) {
  const percentage = denominator > 0 ? (100 * numerator) / denominator : 0;
  return percentage > 0 && percentage < 1 ? "<1%" : `${Math.round(percentage)}%`;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(1))} s`;
  return `${Math.round(seconds / 60)} min`;
}

/** @param {string} time */
export function formatRelativeTime(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const magnitude = Math.abs(seconds);
  if (magnitude < 5) return "just now";
  if (magnitude < 90) return relativeTimeFormat.format(Math.round(seconds), "second");
  if (magnitude < 5400) return relativeTimeFormat.format(Math.round(seconds / 60), "minute");
  if (magnitude < 129_600) return relativeTimeFormat.format(Math.round(seconds / 3600), "hour");
  return relativeTimeFormat.format(Math.round(seconds / 86_400), "day");
}

/** @param {Caller} caller */
export const formatCaller = ({ team, agent }) => (agent ? `${team} / ${agent}` : team);
