/** DOM construction and notifications. Strings become text nodes, so no module parses HTML. */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TOAST_MILLISECONDS = 3000;
let toastTimer;

export const getElement = (id) => document.getElementById(id);

/** Create an element with DOM `properties`. Falsy children are skipped. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** Create the icon that has the id `name` in icons.svg. */
export function createIcon(name) {
  const icon = document.createElementNS(SVG_NAMESPACE, "svg");
  icon.classList.add("icon");
  icon.ariaHidden = "true";
  icon.appendChild(document.createElementNS(SVG_NAMESPACE, "use")).setAttribute("href", `icons.svg#${name}`);
  return icon;
}

export function renderNotes(list, notes) {
  list.replaceChildren(...notes.map((note) => createElement("li", { dir: "auto" }, note)));
  list.hidden = !notes.length;
}

/** Have screen readers speak `message`. */
export function announce(message) {
  getElement("announcer").replaceChildren(createElement("p", {}, message));
}

export function showToast(message) {
  const toast = Object.assign(getElement("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MILLISECONDS);
  announce(message);
}
