/** The versions of a document's summary, for undo and redo. A new summary is a version, as is each edit. */

import { removeControlCharacters } from "./formatting.js";

export class Version {
  /**
   * `request` and `result` are those of /v1/summaries. `edits` lists the kept sentences as `{index, text?}`,
   * as /v1/revisions takes them.
   */
  constructor(request, result, edits = result.sentences.map((_, index) => ({ index }))) {
    Object.assign(this, { request, result, edits });
    this.sentences = edits.map(({ index, text }) => {
      const original = result.sentences[index];
      return { ...original, index, text: removeControlCharacters(text ?? original.text), edited: Boolean(text) };
    });
    this.isEdited = edits.length < result.sentences.length || edits.some(({ text }) => text);
    /** The result as measured for these sentences, or null until the service has measured them. */
    this.measured = this.isEdited ? null : result;
    this.isExported = false;
  }

  /** The body of /v1/revisions and /v1/exports. */
  get revision() {
    return { request: this.request, result: this.result, ...(this.isEdited && { sentences: this.edits }) };
  }

  replaceSentence(index, text) {
    const replacement = text === this.result.sentences[index].text ? { index } : { index, text };
    return new Version(
      this.request,
      this.result,
      this.edits.map((edit) => (edit.index === index ? replacement : edit)),
    );
  }

  removeSentence(index) {
    return new Version(
      this.request,
      this.result,
      this.edits.filter((edit) => edit.index !== index),
    );
  }
}

export class VersionHistory {
  #versions = [];
  #index = -1;

  get current() {
    return this.#versions[this.#index];
  }

  /** Whether the latest version of any summary, up to the current version, is edited and not exported. */
  get hasUnexportedEdits() {
    const latestByResult = new Map(this.#versions.slice(0, this.#index + 1).map((each) => [each.result, each]));
    return latestByResult.values().some(({ isEdited, isExported }) => isEdited && !isExported);
  }

  push(version) {
    this.#versions.splice(++this.#index, Infinity, version);
  }

  /** `step` is -1 to undo and 1 to redo. */
  canMove(step) {
    return this.#versions[this.#index + step] !== undefined;
  }

  move(step) {
    if (this.canMove(step)) this.#index += step;
  }
}
