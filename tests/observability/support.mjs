import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export const program = process.env.LOOPCURB_BIN ?? join(import.meta.dirname, "../../build/loopcurb");
export const dashboardsDirectory = join(import.meta.dirname, "../../dashboards");
export const tempDirectory = mkdtempSync(join(tmpdir(), "loopcurb-"));

const children = [];
after(async () => {
  const running = children.filter((child) => child.exitCode === null && child.signalCode === null);
  await Promise.all(running.map((child) => child.kill() && once(child, "exit")));
  rmSync(tempDirectory, { recursive: true });
});

/** Retries `check` until it does not throw, and returns its result. Rethrows its error after `timeoutSeconds`. */
export async function waitUntil(check, timeoutSeconds = 30) {
  for (const deadline = Date.now() + 1000 * timeoutSeconds; ; await sleep(250)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Runs `command` until the tests end. Returns a function that waits for `pattern` in its output and returns group 1. */
export function startProcess(command, args) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"] });
  children.push(child);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  return (pattern) =>
    waitUntil(() => {
      const match = output.match(pattern);
      if (!match) throw new Error(`${command} did not print ${pattern}:\n${output}`);
      return match[1];
    });
}

export function launchBrowser() {
  const { chromium } = createRequire(join(dashboardsDirectory, "source/package.json"))("playwright-core");
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
}
