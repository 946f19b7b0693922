// Starts the simulated provider, loopcurb and the Python clients' host, each on a free loopback port.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

/** Calls `poll` until it returns a truthy value, and returns that value. Times out after 60 s. */
export async function waitUntil(description, poll) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(100)) {
    const result = await poll();
    if (result) return result;
  }
  throw new Error(`timed out waiting for ${description}`);
}

export async function startServers() {
  const program = process.env.LOOPCURB_BIN;
  if (!program) throw new Error("LOOPCURB_BIN must be set to the path of the loopcurb executable");
  const dataDir = await mkdtemp(join(tmpdir(), "loopcurb-clients-"));
  const token = randomUUID();
  const children = [];

  /** Resolves to the origin of the first URL on a line of output that matches `pattern`. */
  function startProcess(command, args, env = {}, pattern = /http:/) {
    const child = spawn(command, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    children.push(child);
    return new Promise((resolve, reject) => {
      let output = "";
      for (const input of [child.stdout, child.stderr]) {
        createInterface({ input }).on("line", (line) => {
          output = `${output.slice(-2000)}${line}\n`;
          const url = pattern.test(line) && line.match(/http:\/\/127\.0\.0\.1:\d+/);
          if (url) resolve(url[0]);
        });
      }
      child
        .on("error", reject)
        .on("close", () => reject(new Error(`${command} exited before printing its URL:\n${output}`)));
    });
  }

  async function stopServers() {
    const running = children.filter((child) => child.exitCode === null && child.kill("SIGKILL"));
    await Promise.all(running.map((child) => once(child, "close")));
    await rm(dataDir, { recursive: true });
  }

  try {
    const pythonUrl = await startProcess("python", [join(import.meta.dirname, "python_clients.py")]);
    const providerUrl = await startProcess(join(dirname(program), "simulated_provider"), []);
    const serve = ["serve", "--config", join(import.meta.dirname, "loopcurb.yaml"), "--data-dir", dataDir];
    const adminUrl = await startProcess(
      program,
      serve,
      { PROVIDER_URL: providerUrl, ADMIN_TOKEN: token },
      /console|admin/i,
    );
    const callAdminApi = async (path, method = "GET") =>
      (await fetch(`${adminUrl}/api/${path}`, { method, headers: { authorization: `Bearer ${token}` } })).json();
    const getProviderCounts = async () => (await fetch(`${providerUrl}/sim/counts`)).json();
    return {
      proxyUrl: (await callAdminApi("status")).proxy_url,
      pythonUrl,
      callAdminApi,
      getProviderCounts,
      stopServers,
    };
  } catch (error) {
    await stopServers();
    throw error;
  }
}
