// Users' text reaches the page only through textContent and attributes, never as markup.
const $ = (id) => document.getElementById(id);
const sides = { content: [], style: [] };
const form = $("controls");
let model, chosen, drawing = false, stale = false;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The explorer has stopped. Start it again, and reload this page.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const report = (error) => $("message").append(`${error.message}\n`);
const source = (picture) => `pictures/${picture.number}.png`;

function tile(src, label, onclick, className = "") {
  return element("button", { type: "button", title: label, onclick, className, tabIndex: -1 },
    element("img", { src, alt: label }));
}

// A grid is one stop for Tab, and the arrow keys move within it.
function fill(grid, tiles, columns) {
  const place = [...grid.children].indexOf(document.activeElement);
  grid.style.setProperty("--columns", columns);
  grid.replaceChildren(...tiles.map((one) => one ?? element("span")));
  const first = tiles[place] ?? tiles.find(Boolean);
  if (first) first.tabIndex = 0;
  if (place >= 0) first?.focus();
  grid.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!step) return;
    event.preventDefault();
    let next = tiles.indexOf(event.target) + step;
    while (tiles[next] === null) next += step;
    if (!tiles[next]) return;
    for (const one of tiles) if (one) one.tabIndex = one === tiles[next] ? 0 : -1;
    tiles[next].focus();
  };
}

function add(side, picture) {
  sides[side] = [...sides[side].filter((p) => p.number !== picture.number), picture].slice(-model.grid);
  chosen = { ...chosen, [side]: picture };
  showGrid();
}

function showGrid() {
  const pick = (side) => sides[side].find((p) => p === chosen?.[side]) ?? sides[side][0];
  chosen = { content: pick("content"), style: pick("style") };
  const given = (side, picture) => tile(source(picture), `Remove ${picture.name}`, () => {
    sides[side] = sides[side].filter((p) => p !== picture);
    showGrid();
  }, "source");
  const swapped = (content, style) => {
    const cell = tile(`result.png?a=${content.number}&b=${style.number}`,
      `${style.name} in the pose of ${content.name}`, () => {
        chosen = { content, style };
        for (const other of $("grid").querySelectorAll("[aria-pressed]")) other.ariaPressed = other === cell;
        showResult();
      });
    cell.ariaPressed = content === chosen.content && style === chosen.style;
    return cell;
  };
  const rows = sides.style.flatMap((s) => [given("style", s), ...sides.content.map((c) => swapped(c, s))]);
  fill($("grid"), [null, ...sides.content.map((c) => given("content", c)), ...rows], sides.content.length + 1);

  const numbers = Object.entries(sides).flatMap(([side, all]) => all.map((p) => [side, p.number]));
  $("grid-download").href = `grid.png?${new URLSearchParams(numbers)}`;
  $("adjust").hidden = $("grid-download").hidden = !(chosen.content && chosen.style);
  showResult();
}

// One request at a time: a slider that outruns the model skips to where it is now.
async function showResult() {
  stale = true;
  if (drawing) return;
  drawing = true;
  while (stale && chosen.content && chosen.style) {
    stale = false;
    for (const [id, picture] of [["a", chosen.content], ["b", chosen.style]]) {
      if ($(id).getAttribute("src") !== source(picture)) $(id).src = source(picture);
      $(`${id}-name`).textContent = picture.name;
    }
    const asked = new URLSearchParams(new FormData(form));
    if (!asked.get("to")) asked.delete("to");
    $("sample").hidden = !(asked.has("to") && "style" in model.directions);
    const address = `result.png?a=${chosen.content.number}&b=${chosen.style.number}&${asked}`;
    try {
      const picture = await (await ask(address)).blob();
      URL.revokeObjectURL($("result").src);
      $("result").src = URL.createObjectURL(picture);
      $("download").href = address;
    } catch (error) {
      $("message").textContent = error.message;
    }
  }
  drawing = false;
}

async function upload(side, files) {
  $("message").textContent = "";
  for (const file of files) {
    try {
      if (file.size > model.megabytes * 1e6) {
        throw new Error(`${file.name} is larger than the limit of ${model.megabytes} MB.`);
      }
      const address = `pictures?${new URLSearchParams({ name: file.name })}`;
      add(side, await (await ask(address, { method: "POST", body: file })).json());
    } catch (error) {
      report(error);
    }
  }
}

async function showMap() {
  const cells = await (await ask(`map?by=${$("by").value}`)).json();
  const tiles = cells.map((p) => p && tile(source(p), p.name, () => add($("side").value, p)));
  fill($("map"), tiles, Math.sqrt(cells.length));
}

async function start() {
  model = await (await ask("model")).json();
  $("model").textContent = `${model.name} (${model.method})`;
  $("classes").hidden = !model.classes.length;
  for (const name of model.classes) form.elements.to.append(new Option(name, name));
  for (const [code, count] of Object.entries(model.directions)) {
    const sliders = Array.from({ length: count }, (_, index) => element("label", {}, `${index + 1}`,
      element("input", { type: "range", name: "moves", min: -3, max: 3, step: 0.25, defaultValue: 0,
        ariaLabel: `Main direction ${index + 1} of ${code}` })));
    $("directions").append(element("fieldset", {}, element("legend", {}, `Directions of ${code}`), ...sliders));
  }
  form.oninput = showResult;
  form.onreset = () => setTimeout(showResult);
  form.onsubmit = window.ondragover = (event) => event.preventDefault();
  for (const zone of document.querySelectorAll(".drop")) {
    zone.onchange = ({ target }) => {
      upload(zone.dataset.side, [...target.files]);
      target.value = "";
    };
  }
  window.ondrop = (event) => {
    event.preventDefault();
    upload(event.target.closest?.(".drop")?.dataset.side ?? "content", [...event.dataTransfer.files]);
  };
  const half = Math.ceil(model.pictures.length / 2);
  sides.content = model.pictures.slice(0, half);
  sides.style = model.pictures.slice(half);
  showGrid();
  $("data").hidden = !model.pictures.length;
  $("by").onchange = () => showMap().catch(report);
  await showMap();
}

start().catch(report);
