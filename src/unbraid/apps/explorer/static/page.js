// Starting up, the tabs, and files coming in.
import { $, report, say, unsay } from "./dom.js";
import { addToGrid, showGrid, startGrid } from "./grid.js";
import { showMap, startMap } from "./map.js";
import { addLikes, openPhoto, showPhoto, startPhoto } from "./photo.js";
import { busy, connect, model, send } from "./server.js";
import { change, restore, save, work } from "./work.js";

const VIEWS = { photo: showPhoto, grid: showGrid, map: showMap };
// By the `data-drop` of where files were dropped or picked.
const TAKERS = {
  photo: ([photo]) => openPhoto(photo),
  like: addLikes,
  pose: (pictures) => addToGrid("pose", pictures),
  style: (pictures) => addToGrid("style", pictures),
};
const tabs = document.querySelectorAll("[data-tab]");
let uploads = Promise.resolve();

const zoneOf = ({ target }) => target.closest?.("[data-drop]");
const isClip = ({ name }) => model.clips.some((suffix) => name.toLowerCase().endsWith(suffix));

function show() {
  for (const tab of tabs) {
    tab.ariaCurrent = tab.dataset.tab === work.tab;
    $(`${tab.dataset.tab}-tab`).hidden = tab.dataset.tab !== work.tab;
  }
  VIEWS[work.tab]();
}

async function upload(file, place) {
  const { name } = file, clip = isClip(file);
  if (clip && place !== "like") throw new Error(`${name} is a clip. Open a photo, and drop the clip on that.`);
  if (file.size > model.megabytes * 1e6) throw new Error(`${name} is larger than the limit of ${model.megabytes} MB.`);
  // A copy, since the file may be moved or changed while the work still needs it.
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`Cannot read ${name}. If it is a folder, drop the pictures in it.`);
  });
  const added = await send({ name, blob: new Blob([bytes]), subject: 1, clip });
  if (added.subjects === 0) say(`No subject was found in ${name}, so it is taken as it is framed.`, "problem");
  return added;
}

async function take(files, zone) {
  const place = zone === "photo" && work.photo && files.every(isClip) ? "like" : zone;
  const [most, added] = [place === "photo" ? 1 : model.most, []];
  unsay("problem");
  for (const [number, file] of files.entries()) {
    if (added.length === most) {
      const left = files.slice(number).map(({ name }) => name).join(", ");
      say(`There is room for ${most === 1 ? "one photo" : `${most} pictures`} here. Not added: ${left}.`, "problem");
      break;
    }
    await busy(`Reading ${file.name}…`, async () => added.push(await upload(file, place))).catch(report);
  }
  if (added.length) TAKERS[place](added);
}

function receive(files, zone) {
  if (!files.length) return;
  if (zone) uploads = uploads.then(() => take(files, zone.dataset.drop)).catch(report);
  else say("Drop pictures on the top row or “Add poses”, or on the left column or “Add styles”.", "problem");
}

function highlight(zone) {
  document.querySelector(".over")?.classList.remove("over");
  zone?.classList.add("over");
}

function listenForFiles() {
  for (const input of document.querySelectorAll("[type=file]")) {
    input.onchange = (event) => {
      receive([...input.files], zoneOf(event));
      input.value = "";
    };
  }
  // Outside every zone, only the grid leaves a doubt about what the files are for.
  const dropZone = (event) => zoneOf(event) ?? (work.tab === "grid" ? null : $("photo-tab"));
  window.ondragover = (event) => {
    event.preventDefault();
    highlight(dropZone(event));
  };
  window.ondragleave = () => highlight(null);
  window.ondrop = (event) => {
    event.preventDefault();
    highlight(null);
    receive([...event.dataTransfer.files], dropZone(event));
  };
}

async function start() {
  await connect();
  await restore();
  $("model").textContent = `${model.name} (${model.method})`;
  for (const tab of tabs) {
    tab.hidden = tab.dataset.tab === "map" && !Object.keys(model.samples).length;
    tab.onclick = () => change({ tab: tab.dataset.tab });
  }
  startPhoto();
  startGrid();
  startMap();
  listenForFiles();
  // A double click is one click: its second half would press whatever the first has put there.
  addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
  window.onsubmit = (event) => event.preventDefault();
  addEventListener("work", show);
  addEventListener("outdated", () => uploads.then(save).then(() => location.reload()), { once: true });
  show();
  save();
}

start().catch(report);
