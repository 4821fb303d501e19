// Every style in every pose, and one of them to adjust.
import { $, button, element, fill, queryOf, setSource, setValues, stem, valuesOf } from "./dom.js";
import { openPhoto } from "./photo.js";
import { blobOf, download, latest, model } from "./server.js";
import { addressOf, image, pictureTile, showEnds, showMenu, sliders, tile } from "./tiles.js";
import { change, joined, keep, noGrid, work } from "./work.js";

const form = $("adjustments");
const chosen = (side) => work[side].find(({ key }) => key === work.chosen[side]) ?? work[side][0];
const spaced = (name) => name.replaceAll(",", ", ");
const hasSwaps = () => work.pose.length > 0 && work.style.length > 0;
const address = () => `swap.png?${queryOf(form, { a: chosen("pose").key, b: chosen("style").key })}`;

// Each swap has adjustments of its own.
const pair = () => `${chosen("pose").key} ${chosen("style").key}`;
const adjusted = (values) => ({ adjustments: { ...work.adjustments, [pair()]: values } });

// The user's first pictures take the place of the samples that the grid began with.
export function addToGrid(side, added) {
  const own = added.some((picture) => !picture.sample);
  const all = joined(work[side].filter((picture) => !(own && picture.starter)), added, `${side}s`);
  const last = added.findLast((picture) => all.includes(picture));
  if (!last) return;
  const changes = { [side]: all, chosen: { ...work.chosen, [side]: last.key } };
  if (work.tab === "grid") change(changes);
  else change(changes, `${last.name} is among the grid’s ${side}s.`, button("Show", () => change({ tab: "grid" })));
}

function sourceTile(side, picture) {
  const others = () => ({ [side]: work[side].filter(({ key }) => key !== picture.key) });
  const made = pictureTile(picture, () => showMenu(picture, {
    "Open as the photo": () => openPhoto(picture),
    "Remove from the grid": () => change(others(), `Removed ${picture.name}.`),
  }));
  made.dataset.drop = side;
  return made;
}

function swapTile(pose, style) {
  const made = tile(`swap.png?a=${pose.key}&b=${style.key}`, `${style.name} in the pose of ${pose.name}`,
    () => change({ chosen: { pose: pose.key, style: style.key } }));
  return Object.assign(made, { ariaPressed: pose === chosen("pose") && style === chosen("style") });
}

const redraw = latest(async () => {
  if (hasSwaps()) setSource($("result"), await blobOf(address()));
});

function showSwap() {
  const name = form.elements.to.value;
  for (const side of ["pose", "style"]) {
    $(side).replaceChildren(side === "style" && name ? element("b", {}, spaced(name)) : image(addressOf(chosen(side))));
    $(`${side}-name`).textContent = side === "style" && name ? "a class" : chosen(side).name;
  }
  $("turn").disabled = $("open-swap").disabled = Boolean(name);
  $("variants").disabled = !(name && "style" in model.directions);
}

export function showGrid() {
  const top = work.pose.map((pose) => sourceTile("pose", pose));
  const rows = work.style.flatMap((style) => [sourceTile("style", style), ...work.pose.map((pose) => swapTile(pose, style))]);
  fill($("grid"), [null, ...top, ...rows], top.length + 1);
  $("clear").disabled = !top.length && !rows.length;
  $("swap").hidden = form.hidden = $("download-grid").disabled = !hasSwaps();
  if (!hasSwaps()) return;
  setValues(form, work.adjustments[pair()]);
  showSwap();
  showEnds(form, (number, sign) => `direction.png?number=${number}&far=${sign > 0}`);
  redraw();
}

export function startGrid() {
  const both = "style" in model.directions && "label" in model.directions;
  const titles = { content: "Pose", style: both ? "Style, within a class" : "Style", label: both ? "Style, between classes" : "Style" };
  for (const [code, count] of Object.entries(model.directions)) {
    $("code-sliders").append(element("h2", {}, titles[code]), ...sliders(titles[code], count, 3));
  }
  // A model of a few broad classes, with no other code for style, swaps only the class.
  if (model.attributes.length && !both) $("meaning").textContent = `its class, such as ${spaced(model.classes[0])}`;
  $("classes").hidden = !model.classes.length;
  for (const name of model.classes) form.elements.to.append(new Option(`the class ${spaced(name)}`, name));
  form.oninput = ({ target }) => {
    keep(adjusted(valuesOf(form)));
    if (target.name === "to") showSwap();
    redraw();
  };
  $("reset-swap").onclick = () => change(adjusted(null));
  $("open-swap").onclick = () => openPhoto(chosen("style"), chosen("pose"));
  $("download-swap").onclick = () =>
    download(address(), `${stem(chosen("pose").name)}__${form.elements.to.value || stem(chosen("style").name)}.png`);
  $("download-grid").onclick = () => {
    const keys = ["pose", "style"].flatMap((side) => work[side].map(({ key }) => [side, key]));
    download(`grid.png?${new URLSearchParams(keys)}`, "grid.png");
  };
  $("clear").onclick = () => change(noGrid(), "Cleared the grid.");
}
