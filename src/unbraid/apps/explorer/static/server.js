// Talking to the explorer, which may have been restarted since the last request.
import { $, report, saveAs, unsay } from "./dom.js";

// Each upload's key, and its { name, blob, subject, clip }, to send it again with.
export const files = new Map();
export const model = {};

export async function connect() {
  const response = await ask("model");
  Object.assign(model, await response.json(), { edition: response.headers.get("Explorer-Edition") });
}

export async function ask(address, options, sent = []) {
  const response = await fetch(address, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    const message = "The explorer is not running. Start it again: your work is kept here.";
    throw Object.assign(new Error(message), { name: "Stopped" });
  });
  unsay("Stopped");
  const edition = response.headers.get("Explorer-Edition");
  if (edition && model.edition && edition !== model.edition) dispatchEvent(new Event("outdated"));
  if (response.ok) return response;
  const text = await response.text();
  if (response.status !== 410) throw new Error(text);
  if (!files.has(text) || sent.includes(text)) throw new Error("That picture is no longer here. Add it again.");
  await send(files.get(text));
  return ask(address, options, [...sent, text]);
}

export async function send(file) {
  const { name, blob, subject, clip } = file;
  const address = `${clip ? "clips" : "pictures"}?${new URLSearchParams({ name, subject })}`;
  const added = await (await ask(address, { method: "POST", body: blob })).json();
  files.set(added.key, file);
  return { ...added, name, subject, clip };
}

export const blobOf = async (address) => (await ask(address)).blob();

export async function busy(text, task) {
  $("busy").textContent = text;
  try {
    return await task();
  } finally {
    $("busy").textContent = "";
  }
}

export const download = (address, name) =>
  busy(`Making ${name}…`, async () => saveAs(await blobOf(address), name)).catch(report);

// One request at a time: a slider that outruns the model skips to where it is now.
export function latest(task) {
  let running = false, stale = false;
  return async () => {
    stale = true;
    if (running) return;
    running = true;
    while (stale) {
      stale = false;
      await task().catch(report);
    }
    running = false;
  };
}
