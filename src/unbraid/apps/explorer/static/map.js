// Samples of the data, with similar ones close together.
import { $, fill } from "./dom.js";
import { addToGrid } from "./grid.js";
import { addLikes, openPhoto } from "./photo.js";
import { ask, latest } from "./server.js";
import { addressOf, showMenu, tile } from "./tiles.js";
import { change, sample, work } from "./work.js";

function mapTile(picture) {
  return tile(addressOf(picture), picture.name, () => showMenu(picture, {
    "Open as the photo": () => openPhoto(picture),
    ...(work.photo && { "Give the photo this pose": () => addLikes([picture]) }),
    "Add to the grid’s poses": () => addToGrid("pose", [picture]),
    "Add to the grid’s styles": () => addToGrid("style", [picture]),
  }));
}

export const showMap = latest(async () => {
  $("by").value = work.by;
  const keys = await (await ask(`map?by=${work.by}`)).json();
  fill($("map"), keys.map((key) => key && mapTile(sample(key))), Math.sqrt(keys.length));
});

export function startMap() {
  $("by").onchange = () => change({ by: $("by").value });
}
