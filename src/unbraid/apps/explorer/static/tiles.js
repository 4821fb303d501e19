// Small pictures, and the controls that are made of them.
import { $, button, element, report } from "./dom.js";
import { blobOf } from "./server.js";

const loaded = new Map();
let queue = Promise.resolve();

// They load one at a time, so that a slider never waits behind a whole grid.
export function image(address, alt = "") {
  const made = element("img", { alt, draggable: false });
  const load = async () => {
    if (!made.isConnected) return;
    if (!loaded.has(address)) loaded.set(address, URL.createObjectURL(await blobOf(address)));
    made.src = loaded.get(address);
  };
  if (loaded.has(address)) made.src = loaded.get(address);
  else queue = queue.then(load).catch(report);
  return made;
}

export const addressOf = ({ key, clip }) => (clip ? `clips/${key}.jpg` : `pictures/${key}.png`);

export function tile(address, title, onclick) {
  return Object.assign(button(image(address), onclick), { title, ariaLabel: title });
}

export function pictureTile(picture, onclick) {
  const made = tile(addressOf(picture), picture.name, onclick);
  if (picture.sample || picture.clip) made.append(element("small", {}, picture.clip ? "clip" : "sample"));
  return made;
}

export function sliders(name, count, most) {
  return Array.from({ length: count }, (_, place) => {
    const slider = element("input", { type: "range", name: "moves", min: -most, max: most, step: 0.1,
      defaultValue: 0, ariaLabel: `${name}, slider ${place + 1}` });
    return element("div", { className: "direction" }, element("img"), slider, element("img"));
  });
}

// The pictures at a slider's ends show what it does. `address` takes its number, and -1 or 1.
export function showEnds(parent, address) {
  parent.querySelectorAll(".direction").forEach((row, number) => {
    row.firstChild.replaceWith(image(address(number, -1)));
    row.lastChild.replaceWith(image(address(number, 1)));
  });
}

// `actions` maps a button's text to what it does.
export function showMenu(picture, actions) {
  const choices = Object.entries({ ...actions, Cancel() {} }).map(([text, act]) => button(text, () => {
    $("menu").close();
    act();
  }));
  $("menu-picture").replaceChildren(image(addressOf(picture)));
  $("menu-name").textContent = picture.name;
  $("menu-actions").replaceChildren(...choices);
  $("menu").showModal();
}
