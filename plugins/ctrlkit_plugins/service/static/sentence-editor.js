/** The inline editor of one sentence. */

import { createElement } from "./dom.js";

/**
 * Show an editor in place of the element `sentence`. `onClose` receives the text, or null if the edit is cancelled.
 * Returns a function that saves and closes the editor, for an action that would otherwise discard the text.
 */
export function openEditor(sentence, text, onClose) {
  const input = createElement("textarea", {
    value: text,
    rows: 3,
    dir: sentence.closest("[dir]").dir,
    ariaLabel: "Sentence",
  });
  const save = () => close(input.value.replace(/\s+/g, " ").trim() || null);
  const saveButton = createElement("button", { type: "button", className: "primary", onclick: save }, "Save");
  const cancelButton = createElement("button", { type: "button", onclick: () => close(null) }, "Cancel");
  const actions = createElement("span", { className: "actions", lang: "en" }, cancelButton, saveButton);
  const editor = createElement("span", { className: "editor" }, input, actions);

  function close(newText) {
    editor.replaceWith(sentence);
    onClose(newText);
  }

  input.oninput = () => (saveButton.disabled = !input.value.trim());
  editor.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") close(null);
    else if (event.key === "Enter" && event.target === input && !event.ctrlKey && !event.metaKey) save();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  sentence.replaceWith(editor);
  input.focus();
  input.setSelectionRange(text.length, text.length);
  return save;
}
