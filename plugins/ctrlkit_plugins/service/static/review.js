/** The review of one document's summary: selecting, editing and removing sentences, with undo. */

import { fetchRevision } from "./api.js";
import { announce, createElement, getElement, renderNotes, showToast } from "./dom.js";
import { describeEvidence, EvidenceNavigator } from "./evidence.js";
import { VersionHistory } from "./history.js";
import { describeMissedTargets, renderOutcomes } from "./outcomes.js";
import { openEditor } from "./sentence-editor.js";
import { renderBlocks } from "./summary-view.js";

const KEY_STEPS = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, Home: -Infinity, End: Infinity };

export class Review {
  #history = new VersionHistory();
  #evidence;
  #onError;
  #sourceLanguage;
  /** The rendered sentences, by their index in the unedited result. */
  #elements = new Map();
  #selectedIndex = null;
  #saveEditor = null;

  /** Render `source`, with no summary yet. `onError` receives a failed request's error, and a function that retries. */
  constructor(source, onError) {
    this.#onError = onError;
    this.#sourceLanguage = source.language;
    this.#evidence = new EvidenceNavigator(source, ({ index }, span) => this.#activate(index, span));
    getElement("undo").onclick = () => this.moveInHistory(-1);
    getElement("redo").onclick = () => this.moveInHistory(1);
    getElement("edit-sentence").onclick = () => this.#edit();
    getElement("remove-sentence").onclick = () => this.#remove();
    getElement("deselect").onclick = () => this.deselect();
    getElement("summary").replaceChildren();
    this.#select(null);
  }

  get version() {
    return this.#history.current;
  }

  get hasUnsavedEdits() {
    return Boolean(this.#saveEditor) || this.#history.hasUnexportedEdits;
  }

  /** Show `version`, and focus the sentence `selectedIndex` if it is given. */
  addVersion(version, selectedIndex = null) {
    this.#history.push(version);
    this.#render(selectedIndex);
  }

  /** Undo if `step` is -1, and redo if it is 1. The sentence that changes is selected. */
  moveInHistory(step) {
    this.savePendingEdit();
    if (!this.#history.canMove(step)) return;
    const previous = this.version;
    this.#history.move(step);
    const isChanged = ({ index, text }) => !previous.sentences.some((old) => old.index === index && old.text === text);
    const changed = previous.result === this.version.result ? this.version.sentences.find(isChanged) : null;
    this.#render(changed?.index ?? null);
    if (!changed) getElement("summary-title").focus();
    announce(step < 0 ? "Undone" : "Redone");
  }

  savePendingEdit() {
    this.#saveEditor?.();
  }

  deselect() {
    this.savePendingEdit();
    this.#elements.get(this.#selectedIndex)?.focus();
    this.#select(null);
  }

  get #selectedSentence() {
    return this.version?.sentences.find(({ index }) => index === this.#selectedIndex);
  }

  #render(selectedIndex) {
    const { sentences, request } = this.version;
    getElement("summary").lang = request.targets.language || this.#sourceLanguage;
    this.#elements = new Map(sentences.map((sentence) => [sentence.index, this.#renderSentence(sentence)]));
    getElement("summary").replaceChildren(...renderBlocks(sentences, ({ index }) => this.#elements.get(index)));
    getElement("undo").disabled = !this.#history.canMove(-1);
    getElement("redo").disabled = !this.#history.canMove(1);
    getElement("remove-sentence").disabled = sentences.length === 1;
    this.#evidence.markCitations(sentences);
    this.#select(selectedIndex);
    this.#measure(this.version);
  }

  #renderSentence({ index, text, edited, span }) {
    const element = createElement("span", { className: "sentence", role: "button" }, text);
    if (edited || !span) {
      element.classList.add("unverified");
      element.title = edited ? "Edited, not checked" : "No evidence found";
    }
    element.onclick = () => getSelection().isCollapsed && this.#activate(index);
    element.onkeydown = (event) => this.#handleKey(event, index) && event.preventDefault();
    return element;
  }

  /** Returns whether the key was handled. */
  #handleKey({ key, ctrlKey, metaKey, altKey }, index) {
    if (ctrlKey || metaKey || altKey) return false;
    if (key === "Enter" || key === " ") {
      this.#activate(index);
    } else if (key in KEY_STEPS) {
      const indices = [...this.#elements.keys()];
      this.#select(indices[Math.min(Math.max(indices.indexOf(index) + KEY_STEPS[key], 0), indices.length - 1)]);
    } else if (["e", "E", "F2"].includes(key)) {
      this.#select(index);
      this.#edit();
    } else if (key === "Delete" || key === "Backspace") {
      this.#select(index);
      this.#remove();
    } else {
      return false;
    }
    return true;
  }

  #activate(index, span) {
    this.#select(index, span);
    this.#evidence.presentCurrentSpan();
  }

  #select(index, span) {
    this.savePendingEdit();
    this.#selectedIndex = index;
    const sentence = this.#selectedSentence;
    // The summary is one tab stop, within which the arrow keys move.
    const tabStopIndex = index ?? this.#elements.keys().next().value;
    for (const [elementIndex, element] of this.#elements) {
      Object.assign(element, {
        ariaPressed: String(elementIndex === index),
        tabIndex: elementIndex === tabStopIndex ? 0 : -1,
      });
    }
    document.body.classList.toggle("has-selection", Boolean(sentence));
    getElement("summary-hint").hidden = Boolean(sentence);
    getElement("inspector").hidden = !sentence;
    getElement("sentence-details").textContent = sentence ? describeEvidence(sentence).join(" · ") : "";
    this.#evidence.show(sentence, span);
    this.#elements.get(index)?.focus({ preventScroll: true });
    this.#elements.get(index)?.scrollIntoView({ block: "nearest" });
  }

  #edit() {
    if (this.#saveEditor) return;
    const { index, text } = this.#selectedSentence;
    this.#saveEditor = openEditor(this.#elements.get(index), text, (newText) => {
      this.#saveEditor = null;
      if (newText && newText !== text) this.addVersion(this.version.replaceSentence(index, newText), index);
      else this.#select(index);
    });
  }

  #remove() {
    this.savePendingEdit();
    const { sentences } = this.version;
    if (sentences.length === 1) return showToast("A summary needs at least one sentence");
    const position = sentences.indexOf(this.#selectedSentence);
    const neighbor = sentences[position + 1] ?? sentences[position - 1];
    this.addVersion(this.version.removeSentence(this.#selectedIndex), neighbor.index);
    showToast("Sentence removed. Undo restores it");
  }

  /** Show the outcomes and notes of `version`. If it is edited, the service measures it first. */
  async #measure(version) {
    const { measured, result } = version;
    renderOutcomes(measured ?? result, !measured);
    renderNotes(getElement("result-notes"), (measured ?? result).notes ?? []);
    if (measured) return;
    const isShown = () => version === this.version && this.#elements.values().some((element) => element.isConnected);
    try {
      version.measured = await fetchRevision(version.revision);
      if (!isShown()) return;
      this.#measure(version);
      if (describeMissedTargets(version.measured)) announce(describeMissedTargets(version.measured));
    } catch (error) {
      if (isShown()) this.#onError(error, () => this.#measure(this.version));
    }
  }
}
