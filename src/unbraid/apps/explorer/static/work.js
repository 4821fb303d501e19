// The user's work, which the browser keeps from one visit to the next.
import { button, say, unsay } from "./dom.js";
import { files, model } from "./server.js";

// A picture is { key, name }, with `sample` if it is of the data, and `starter` if nobody chose it.
export const noPhoto = () => ({ photo: null, likes: [], like: null, changes: null });
export const noGrid = () => ({ pose: [], style: [], chosen: {}, adjustments: {} });
export const work = { tab: "photo", zoom: false, by: "content", ...noPhoto(), ...noGrid() };
export const sample = (key) => ({ key, name: model.samples[key], sample: true });

let database, stored = new Set();
// Another tab may have written or deleted files.
const otherTabs = new BroadcastChannel("stored");
otherTabs.onmessage = ({ data }) => (stored = data);
const pictures = () => [work.photo, ...work.likes, ...work.pose, ...work.style].filter(Boolean);
const outcome = (request, event = "onsuccess") => new Promise((resolve, reject) => {
  request[event] = () => resolve(request.result);
  request.onerror = request.onabort = () => reject(request.error);
});
const cannotKeep = () => say("This browser cannot store your work, so a reload will lose it.", "problem");

export async function restore() {
  let saved;
  try {
    const opening = indexedDB.open("unbraid");
    opening.onupgradeneeded = () => opening.result.createObjectStore("work");
    database = await outcome(opening);
    const store = database.transaction("work").objectStore("work");
    const [keys, values] = await Promise.all([outcome(store.getAllKeys()), outcome(store.getAll())]);
    keys.forEach((key, place) => (key === "work" ? (saved = values[place]) : files.set(key, values[place])));
    stored = new Set(files.keys());
  } catch {
    cannotKeep();
  }
  Object.assign(work, saved);
  if (work.edition !== model.edition) adapt(!saved);
}

// Uploads suit any model. Its sliders, classes and samples do not.
function adapt(isNew) {
  const isHere = (picture) => !picture.sample || picture.key in model.samples;
  const starters = Object.keys(model.samples).slice(0, 8).map((key) => ({ ...sample(key), starter: true }));
  Object.assign(work, { edition: model.edition, changes: null, adjustments: {} });
  if (work.photo && !isHere(work.photo)) work.photo = null;
  if (work.tab === "map" && !starters.length) work.tab = "photo";
  work.likes = work.likes.filter(isHere);
  const half = Math.ceil(starters.length / 2);
  for (const [side, some] of [["pose", starters.slice(0, half)], ["style", starters.slice(half)]]) {
    const kept = work[side].filter((picture) => isHere(picture) && !picture.starter);
    work[side] = kept.length ? kept : some;
  }
  if (!isNew) say("The model or its data has changed. Your own pictures are kept, and the sliders are reset.", "note");
}

// A file is written once, and deleted when the work no longer shows it.
export async function save() {
  try {
    const transaction = database.transaction("work", "readwrite"), store = transaction.objectStore("work");
    const wanted = new Set(pictures().map(({ key }) => key).filter((key) => files.has(key)));
    store.put(work, "work");
    for (const key of stored) if (!wanted.has(key)) store.delete(key);
    for (const key of wanted) if (!stored.has(key)) store.put(files.get(key), key);
    transaction.commit(); // At once, or a quick reload would undo it.
    otherTabs.postMessage((stored = wanted));
    await outcome(transaction, "oncomplete");
  } catch {
    stored = new Set();
    cannotKeep();
  }
}

// For what is already on the screen, such as a slider's place.
export function keep(changes) {
  unsay("offer");
  Object.assign(work, changes);
  save();
}

// With `notice`, the change is announced and can be undone.
export function change(changes, notice, ...buttons) {
  const before = { ...work };
  keep(changes);
  dispatchEvent(new Event("work"));
  if (notice) say(notice, "offer", ...buttons, button("Undo", () => change(before)));
}

export const distinct = (all) => [...new Map(all.map((picture) => [picture.key, picture])).values()];

// Room is never made by dropping a picture: those that do not fit are named.
export function joined(old, added, what) {
  const all = distinct([...old, ...added]);
  const left = all.splice(model.most).map(({ name }) => name);
  if (left.length) say(`There is room for ${model.most} ${what}. Not added: ${left.join(", ")}.`, "problem");
  return all;
}
