// One whole photo: its subject, its pose, its attributes, and before and after.
import { animate, animation, dropAnimation } from "./animation.js";
import { $, button, element, fill, queryOf, report, saveAs, setSource, setValues, stem, valuesOf } from "./dom.js";
import { ask, blobOf, busy, download, files, latest, model, send } from "./server.js";
import { pictureTile, showEnds, sliders } from "./tiles.js";
import { change, distinct, joined, keep, noPhoto, sample, work } from "./work.js";

const form = $("changes"), SAMPLES = 5;
let shownBefore, shownAfter, animated, drawn = false;

const samples = (first) => Object.keys(model.samples).slice(first, first + SAMPLES).map(sample);
const likes = () => distinct([...samples(SAMPLES), ...work.likes]);
const chosenLike = () => likes().find(({ key }) => key === work.like);

function query(view) {
  const like = chosenLike(), applies = like && Boolean(like.clip) === (view === "clip");
  return queryOf(form, { photo: work.photo.key, view, like: applies && like.key });
}

export function openPhoto(photo, like) {
  const notice = work.photo && `Opened ${photo.name} in place of ${work.photo.name}.`;
  const kept = like ? joined(work.likes, [like], "poses") : work.likes;
  change({ tab: "photo", photo, likes: kept, like: like?.key, changes: null }, notice);
}

export function addLikes(added) {
  const all = joined(work.likes, added, "poses");
  const like = added.findLast((picture) => all.includes(picture));
  change({ tab: "photo", likes: all, like: like?.key ?? work.like });
  if (like?.clip && work.photo) startAnimation();
}

const startAnimation = () => animate(query("clip"), chosenLike().frames, showState);

async function showBefore(photo, view) {
  const asked = new URLSearchParams({ photo: photo.key, view }).toString();
  if (asked === shownBefore) return;
  const { size, outline, subjects } = await (await ask(`found?${asked}`)).json();
  setSource($("before"), await blobOf(`before.jpg?${asked}`));
  $("under").src = $("before").src;
  $("outline").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  $("outline").firstChild.setAttribute("points", outline.join(" "));
  $("found").textContent = photo.sample ? "A sample, at the model’s size."
    : !model.finds ? "The dashed box is taken for the subject."
    : subjects ? "The subject is in the dashed box." : "No subject was found.";
  $("subjects").hidden = subjects < 2;
  $("subject").replaceChildren(...Array.from({ length: subjects }, (_, place) =>
    new Option(`${place + 1} of ${subjects}`, place + 1, false, place + 1 === photo.subject)));
  shownBefore = asked;
}

const redraw = latest(async () => {
  if (!work.photo) return;
  const view = work.zoom ? "close" : "whole";
  const address = `after.${model.detail ? "jpg" : "png"}?${query(view)}`;
  await showBefore(work.photo, view);
  if (address === shownAfter) return;
  const response = await ask(address);
  setSource($("after"), await response.blob());
  [shownAfter, drawn] = [address, response.headers.has("Explorer-Drawn")];
  showState();
});

function showState() {
  const { running, made } = animation;
  $("video").hidden = !made;
  $("after").hidden = $("format").hidden = Boolean(made);
  $("under").hidden = $("compare").hidden = !model.detail || Boolean(made);
  $("progress").hidden = !running;
  $("animate").textContent = running ? "Stop" : "Animate";
  $("download").textContent = made ? "Download the clip" : model.detail ? "Download at full size" : "Download";
  $("drawn").textContent = !model.detail ? "This model has no detail stage, so it draws the subject alone."
    : made?.drawn ? "Some poses are out of the photo’s reach, so the model drew the subject."
    : drawn && !made ? "This pose is out of the photo’s reach, so the model drew the subject." : "";
}

// A clip stays for as long as it shows what the controls say.
function update() {
  const asked = work.photo && query("clip").toString();
  if (asked !== animated) dropAnimation();
  animated = asked;
  showState();
  redraw();
}

export function showPhoto() {
  $("welcome").hidden = Boolean(work.photo);
  $("editor").hidden = !work.photo;
  if (!work.photo) {
    fill($("tasters").lastChild, samples(0).map((one) => pictureTile(one, () => openPhoto(one))), SAMPLES);
    return update();
  }
  const like = chosenLike();
  const choice = (tile, key) => Object.assign(tile, { ariaPressed: key === like?.key });
  const tiles = likes().map((one) => choice(pictureTile(one, () => change({ like: one.key })), one.key));
  fill($("likes"), [choice(button("Its own", () => change({ like: null }))), ...tiles], SAMPLES + 1);
  $("photo-name").textContent = work.photo.name;
  $("like-name").textContent = like?.name;
  $("like").disabled = !like;
  $("clip").hidden = !like?.clip;
  $("remove-like").hidden = !work.likes.some(({ key }) => key === like?.key);
  $("zoom").checked = work.zoom;
  showEnds(form, (number, sign) =>
    `after.png?photo=${work.photo.key}&view=icon${"&moves=0".repeat(number)}&moves=${1.5 * sign}`);
  setValues(form, work.changes);
  update();
}

function attributeChoice(traits) {
  const name = traits.find((trait) => traits.includes(`not_${trait}`));
  const text = (trait) => (!name ? trait : trait === name ? "yes" : "no");
  const options = traits.map((trait) => new Option(text(trait), trait));
  return element("label", { className: "field" }, name ?? "Change it to",
    element("select", { name: "to" }, new Option("as it is", ""), ...options));
}

export function startPhoto() {
  $("tasters").hidden = !samples(0).length;
  $("like-prompt").textContent = model.detail ? "Add a picture or a clip" : "Add a picture";
  $("like-files").accept = ["image/*", ...(model.detail ? model.clips : [])].join();
  $("pose-sliders").append(...sliders("Pose", model.directions.content, 2));
  $("attributes").append(...model.attributes.map(attributeChoice));
  $("edits").disabled = !model.attributes.length;
  form.oninput = ({ target }) => {
    if (!target.name) return;
    keep({ changes: valuesOf(form) });
    update();
  };
  $("wipe").oninput = () => ($("under").style.clipPath = `inset(0 ${100 - $("wipe").value}% 0 0)`);
  $("wipe").oninput();
  $("zoom").onchange = () => change({ zoom: $("zoom").checked });
  $("subject").onchange = () => {
    const file = { ...files.get(work.photo.key), subject: Number($("subject").value) };
    busy("Finding the subject…", async () => change({ photo: await send(file) })).catch(report);
  };
  $("animate").onclick = () => {
    const wasRunning = animation.running;
    dropAnimation();
    if (!wasRunning) startAnimation();
  };
  $("remove-like").onclick = () =>
    change({ likes: work.likes.filter(({ key }) => key !== work.like), like: null }, `Removed ${chosenLike().name}.`);
  $("reset-photo").onclick = () => change({ like: null, changes: null }, "The photo is as it was.");
  $("close-photo").onclick = () => change(noPhoto(), "Cleared the photo and its poses.");
  $("download").onclick = () => {
    const name = `${stem(work.photo.name)}-altered`, format = $("format").value;
    if (animation.made) saveAs(animation.made.blob, `${name}.mp4`);
    else download(`after.${format}?${query("full")}`, `${name}.${format}`);
  };
}
