/** Builds the form field of one attribute, from the `kind` that the service reports for it. */

import { createElement } from "./dom.js";
import { capitalize, formatName } from "./formatting.js";

const PLACEHOLDERS = {
  length: "e.g. 60 words or 3 sentences",
  topic: "Any",
  instructions: "e.g. For the board; lead with the risks",
  template: "## Heading\nWhat belongs under it",
};

const formatValue = (value) => (Array.isArray(value) ? value.join(", ") : String(value ?? ""));

/** Each builder returns `{control, extra?, getValue, setValue}`. A value of "" means no target. */
const BUILDERS = { choice: buildSelect, speakers: buildSpeakerPicker, number: buildNumberInput, terms: buildInput };

/**
 * Return `{element, getValue, setValue, setError}` for an attribute of /v1/capabilities.
 * `speakers` are the document's labels. With `showsHelp`, the help text is visible and not only a tooltip.
 */
export function buildField(attribute, speakers, showsHelp) {
  const id = `target-${attribute.name}`;
  const { control, extra, getValue, setValue } = (BUILDERS[attribute.kind] ?? buildTextArea)(attribute, speakers);
  const isGroup = attribute.kind === "speakers";
  const label = createElement(
    isGroup ? "span" : "label",
    { id: `${id}-label`, htmlFor: id },
    formatName(attribute.name),
  );
  const helpText = attribute.help.replaceAll("`", "");
  const help = createElement("p", { id: `${id}-help`, className: "hint", hidden: !showsHelp }, helpText);
  const error = createElement("p", { id: `${id}-error`, className: "error-text", hidden: true });
  Object.assign(control, { id, title: showsHelp ? "" : helpText });
  control.setAttribute("aria-labelledby", label.id);
  control.setAttribute("aria-describedby", `${error.id} ${help.id}`);
  const element = createElement("div", { className: `field ${attribute.kind}` }, label, control, extra, error, help);

  function setError(message) {
    Object.assign(error, { textContent: capitalize(message), hidden: !message });
    control.ariaInvalid = message ? "true" : null;
    if (!message) return;
    element.closest("details")?.setAttribute("open", "");
    (control.querySelector("input") ?? control).focus();
    error.scrollIntoView({ block: "nearest" });
  }

  element.oninput = () => setError("");
  return { element, getValue, setValue, setError };
}

function wrapTextControl(control, { name }) {
  Object.assign(control, { dir: "auto", autocomplete: "off", placeholder: PLACEHOLDERS[name] ?? "" });
  return { control, getValue: () => control.value.trim(), setValue: (value) => (control.value = formatValue(value)) };
}

function buildInput(attribute) {
  return wrapTextControl(createElement("input"), attribute);
}

function buildTextArea(attribute) {
  return wrapTextControl(createElement("textarea", { rows: attribute.kind === "markdown" ? 4 : 2 }), attribute);
}

function buildNumberInput(attribute) {
  const field = buildInput(attribute);
  const presets = attribute.choices.map(({ value }) => value);
  const extra = createElement(
    "datalist",
    { id: `presets-${attribute.name}` },
    ...presets.map((value) => new Option(value)),
  );
  field.control.setAttribute("list", extra.id);
  field.control.placeholder ||= ["A number", ...presets].join(", ");
  return { ...field, extra };
}

/** A value that is none of `choices` is shown as "Other", in a text input. A user can pick that only for a language. */
function buildSelect({ name, choices }) {
  const options = choices.map(({ value, label }) => new Option(capitalize(label), value));
  const other = new Option("Other…");
  const control = createElement("select", {}, new Option("Automatic", ""), ...options, name === "language" && other);
  const extra = createElement("input", { ariaLabel: `Other ${name}`, placeholder: "Name or code" });
  control.onchange = () => (extra.hidden = !other.selected);

  function setValue(value) {
    const text = formatValue(value);
    const isMatch = (option) => [option.value, option.text].some((label) => label.toLowerCase() === text.toLowerCase());
    ([...control.options].find(isMatch) ?? control.appendChild(other)).selected = true;
    Object.assign(extra, { value: other.selected ? text : "", hidden: !other.selected });
  }

  return { control, extra, getValue: () => (other.selected ? extra.value.trim() : control.value), setValue };
}

function buildSpeakerPicker(attribute, speakers) {
  const control = createElement("div", { className: "toggles", role: "group" });

  function setValue(value) {
    const selected = Array.isArray(value) ? value : speakers.includes(value) ? [value] : formatValue(value).split(",");
    const names = selected.map((name) => name.trim()).filter(Boolean);
    // A default may be only part of a label. It gets its own checkbox, and the service resolves it.
    const toggles = [...new Set([...speakers, ...names])].map((speaker) => {
      const checkbox = createElement("input", { type: "checkbox", value: speaker, checked: names.includes(speaker) });
      const text = createElement("bdi", {}, speaker);
      text.dataset.speaker = speaker;
      return createElement("label", {}, checkbox, text);
    });
    control.replaceChildren(...toggles);
  }

  function getValue() {
    const names = [...control.querySelectorAll(":checked")].map((checkbox) => checkbox.value);
    return names.length ? names : "";
  }

  return { control, getValue, setValue };
}
