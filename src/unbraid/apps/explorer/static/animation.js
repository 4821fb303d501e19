// Making a clip of the photo, which takes a while and can be stopped.
import { $, report, setSource } from "./dom.js";
import { ask } from "./server.js";

// `running` stops the one being made. `made` is the last one, until anything is changed.
export const animation = { running: null, made: null };

export function dropAnimation() {
  animation.running?.abort();
  animation.running = animation.made = null;
  $("video").pause();
}

export async function animate(query, frames, onchange) {
  const address = `animations/${crypto.randomUUID()}`, running = new AbortController();
  const showProgress = async () => ($("progress").value = await (await ask(address)).json());
  const timer = setInterval(() => showProgress().catch(report), 400);
  Object.assign($("progress"), { max: frames, value: 0 });
  animation.running = running;
  onchange();
  try {
    const response = await ask(`${address}?${query}`, { method: "POST", signal: running.signal });
    animation.made = { blob: await response.blob(), drawn: response.headers.has("Explorer-Drawn") };
    setSource($("video"), animation.made.blob);
  } catch (error) {
    if (!running.signal.aborted) report(error);
  }
  clearInterval(timer);
  if (animation.running === running) animation.running = null;
  onchange();
}
