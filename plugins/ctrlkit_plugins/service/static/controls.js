/** The options form: a field for each registered attribute, and the speakers' names. */

import { createElement, getElement } from "./dom.js";
import { buildField } from "./fields.js";

const COMMON_ATTRIBUTES = ["format", "length", "topic", "speaker", "language", "instructions"];
const TARGET_ERROR = /^targets\.([^:]+): (.*)$/s;

/** By attribute name. */
const fields = new Map();
/** By speaker label. */
const nameInputs = new Map();
/** The values that the user has entered, by attribute name. They carry over to the next document. */
const enteredValues = new Map();

export function renderControls(attributes, { speakers, row }) {
  const [commonFields, otherFields] = ["common-fields", "other-fields"].map(getElement);
  commonFields.replaceChildren();
  otherFields.replaceChildren();
  fields.clear();
  const getRank = ({ name }) => COMMON_ATTRIBUTES.indexOf(name);
  for (const attribute of attributes.toSorted((a, b) => getRank(a) - getRank(b))) {
    const { name, kind } = attribute;
    const isCommon = COMMON_ATTRIBUTES.includes(name);
    const field = buildField(attribute, speakers, !isCommon);
    field.setValue(row.targets?.[name] ?? enteredValues.get(name) ?? attribute.default);
    // A target that the row or the recipe sets stays visible, so that it is never dropped unnoticed.
    field.element.hidden = kind === "speakers" ? !speakers.length : !attribute.available && !field.getValue();
    if (kind !== "speakers") field.element.addEventListener("input", () => enteredValues.set(name, field.getValue()));
    fields.set(name, { ...field, hasDefault: (row.targets?.[name] ?? attribute.default) !== null });
    (isCommon ? commonFields : otherFields).append(field.element);
  }
  // No target may apply while it is out of sight.
  getElement("more-options").open = [...fields.values()].some(
    (field) => otherFields.contains(field.element) && field.getValue(),
  );
  renderNameInputs(speakers, row.speakers ?? {});
}

function renderNameInputs(speakers, names) {
  nameInputs.clear();
  const elements = speakers.map((label, index) => {
    const id = `speaker-name-${index}`;
    const value = Object.hasOwn(names, label) ? names[label] : "";
    const input = createElement("input", { id, value, dir: "auto", autocomplete: "off", placeholder: "Name" });
    input.oninput = showSpeakerNames;
    nameInputs.set(label, input);
    return createElement(
      "div",
      { className: "field" },
      createElement("label", { htmlFor: id, dir: "auto" }, label),
      input,
    );
  });
  getElement("speaker-name-fields").replaceChildren(...elements);
  getElement("speaker-names").hidden = !speakers.length;
  showSpeakerNames();
}

/** Show each entered name in place of its label, in every element with `data-speaker`. */
function showSpeakerNames() {
  for (const element of document.querySelectorAll("[data-speaker]")) {
    const name = nameInputs.get(element.dataset.speaker)?.value.trim() || element.dataset.speaker;
    if (element.textContent !== name) element.textContent = name;
  }
}

/** Return the `targets` and `speakers` of a request. An empty target is sent only to turn off a default. */
export function readControls() {
  const targets = [...fields].flatMap(([name, field]) => {
    field.setError("");
    const value = field.element.hidden ? "" : field.getValue();
    return value || field.hasDefault ? [[name, value]] : [];
  });
  const speakers = [...nameInputs].map(([label, input]) => [label, input.value.trim()]).filter(([, name]) => name);
  return { targets: Object.fromEntries(targets), speakers: Object.fromEntries(speakers) };
}

/** Show an error at the field of the target that it names. Returns false if it names none. */
export function showFieldError({ type, message }) {
  const [, name, reason] = (type === "target_error" && TARGET_ERROR.exec(message)) || [];
  fields.get(name)?.setError(reason);
  return fields.has(name);
}
