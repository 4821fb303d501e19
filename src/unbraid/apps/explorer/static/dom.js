// Users' text reaches the page only through text nodes and attributes, never as markup.
export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick) => element("button", { type: "button", onclick }, text);

export function say(text, className, ...buttons) {
  if ([...$("messages").children].some((line) => line.firstChild.textContent === text)) return;
  const dismiss = Object.assign(button("×", () => line.remove()), { ariaLabel: "Dismiss" });
  const line = element("p", { className }, element("span", {}, text), ...buttons, dismiss);
  $("messages").prepend(line);
}

export const report = (error) => say(error.message, `problem ${error.name}`);

export function unsay(className) {
  for (const line of $("messages").querySelectorAll(`.${className}`)) line.remove();
}

// A grid is one stop for Tab, and the arrow keys move within it. A null tile is a gap.
export function fill(grid, tiles, columns) {
  const place = [...grid.children].indexOf(document.activeElement);
  const stopAt = (stop) => tiles.forEach((one) => one && (one.tabIndex = one === stop ? 0 : -1));
  grid.style.setProperty("--columns", columns);
  grid.replaceChildren(...tiles.map((one) => one ?? element("span")));
  const first = tiles[place] ?? tiles.find(Boolean);
  stopAt(first);
  if (place >= 0) first?.focus();
  grid.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!step) return;
    event.preventDefault();
    let next = tiles.indexOf(event.target) + step;
    while (tiles[next] === null) next += step;
    if (!tiles[next]) return;
    stopAt(tiles[next]);
    tiles[next].focus();
  };
}

const named = (form) => [...form.elements].filter((control) => control.name);
export const valuesOf = (form) => named(form).map((control) => control.value);

// With no values, the defaults.
export function setValues(form, values) {
  named(form).forEach((control, place) => {
    control.value = values?.[place] ?? control.defaultValue ?? "";
  });
}

export const queryOf = (form, more) =>
  new URLSearchParams([...new FormData(form), ...Object.entries(more)].filter(([, value]) => value));

export function setSource(medium, blob) {
  URL.revokeObjectURL(medium.src);
  medium.src = URL.createObjectURL(blob);
}

export function saveAs(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const stem = (name) => name.split("/").at(-1).replace(/\.[^.]*$/, "");
