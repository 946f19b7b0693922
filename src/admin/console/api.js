/** @import { ApiResponses, Query, RunDetail } from "./types.js" */

const TOKEN_STORAGE_KEY = "loopcurb-token";

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const isSignedIn = () => sessionStorage.getItem(TOKEN_STORAGE_KEY) !== null;

/** @param {string} token */
export function signIn(token) {
  sessionStorage.setItem(TOKEN_STORAGE_KEY, token);
}

export function signOut() {
  sessionStorage.removeItem(TOKEN_STORAGE_KEY);
}

/** @param {Query} query */
export function formatQueryString(query) {
  const pairs = Object.entries(query).filter(([, value]) => value !== "");
  const text = pairs.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&");
  return text && `?${text}`;
}

/**
 * @param {"GET" | "POST"} method
 * @param {string} path
 * @param {Query} query
 */
export async function sendRequest(method, path, query = {}) {
  const token = sessionStorage.getItem(TOKEN_STORAGE_KEY) ?? "";
  if (/[^ -~]/.test(token)) throw new ApiError(401, "The token must contain only printable ASCII characters.");
  const response = await fetch(`api/${path}${formatQueryString(query)}`, {
    method,
    headers: { Authorization: `Bearer ${token}` },
    cache: "no-store",
  }).catch(() => {
    throw new ApiError(0, "The admin API is unreachable. Check that loopcurb is running.");
  });
  if (response.ok) return response;
  /** @type {{ error?: { message: string } }} */
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error?.message ?? `The admin API returned status ${response.status}.`);
}

/**
 * @template {keyof ApiResponses} Path
 * @param {Path} path
 * @param {Query} query
 * @returns {Promise<ApiResponses[Path]>}
 */
export async function getJson(path, query = {}) {
  return (await sendRequest("GET", path, query)).json();
}

/**
 * @param {string} id
 * @param {string} team
 * @returns {Promise<RunDetail>}
 */
export async function getRun(id, team) {
  return (await sendRequest("GET", `runs/${encodeURIComponent(id)}`, { team })).json();
}
