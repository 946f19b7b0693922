/** @import { Page, Status } from "./types.js" */
import { h } from "./dom.js";
import { renderBadge, renderButton, renderCard, renderMuted, showNotification, renderTable } from "./components.js";

/** For each provider's SDKs: the base URL environment variable, and the path suffix after the upstream name. */
const SDKS = [
  { provider: "openai", title: "OpenAI SDKs", variable: "OPENAI_BASE_URL", suffix: "/v1" },
  { provider: "anthropic", title: "Anthropic SDKs and Claude Code", variable: "ANTHROPIC_BASE_URL", suffix: "" },
  { provider: "google", title: "Gemini SDKs and Gemini CLI", variable: "GOOGLE_GEMINI_BASE_URL", suffix: "" },
];

/** @param {string} text */
function renderCopyableText(text) {
  const copyText = () => navigator.clipboard.writeText(text).then(() => showNotification("Copied."));
  return h("div", { class: "copyable" }, h("pre", {}, text), isSecureContext && renderButton("Copy", copyText));
}

/** @param {Status} status */
function getBaseUrls({ proxy_url: proxy, upstreams, teams, keys_required: keysRequired }) {
  // With teams in the config and no keys, a call that names no team is refused.
  const team = keysRequired ? undefined : teams[0]?.name;
  const prefix = team ? `/t/${encodeURIComponent(team)}` : "";
  return upstreams.map(({ name, provider }) => ({ name, provider, url: `${proxy}${prefix}/${name}` }));
}

/** @param {Status} status */
export function renderInstructions(status) {
  const upstreams = getBaseUrls(status);
  const settings = SDKS.map(({ provider, title, variable, suffix }) => {
    const upstream = upstreams.find((candidate) => candidate.provider === provider || candidate.name === provider);
    return upstream && [h("h3", {}, title), renderCopyableText(`export ${variable}=${upstream.url}${suffix}`)];
  });
  const keyHelp = status.keys_required
    ? "Use your team's loopcurb key in place of the provider's. The key identifies the team."
    : "Your agent keeps its own API key, and needs no other change.";
  const namingHelp = [
    h("p", {}, "Add them to the path for separate spend, limits and budgets."),
    h("pre", {}, `${status.proxy_url}/t/TEAM/a/AGENT/UPSTREAM`),
    h("p", {}, `A run ends after at most ${status.max_steps} steps, unless the config says otherwise.`),
  ];
  const upstreamTable = renderTable(upstreams, [
    { title: "Upstream", cell: ({ name }) => name },
    { title: "Followed by the provider's own path", cell: ({ url }) => h("code", {}, url) },
  ]);
  return [
    !status.calls_seen &&
      h(
        "p",
        { class: "note" },
        renderBadge("waiting", "live"),
        "No call has been received yet. This page updates after the first one.",
      ),
    h(
      "div",
      { class: "split align-start" },
      renderCard("Change one base URL", [h("p", {}, renderMuted(keyHelp)), settings]),
      h(
        "div",
        { class: "stack" },
        renderCard("Name the team and the agent", namingHelp),
        renderCard("All upstreams", upstreamTable),
      ),
    ),
  ];
}

/** @returns {Page} */
export const createConnectPage = () => ({ title: "Connect an agent", render: renderInstructions });
