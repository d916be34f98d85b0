/** Lookups by offset in a parsed document. The service counts Unicode code points, and JavaScript UTF-16 units. */

import { parseTimestamp } from "./formatting.js";

export class SourceText {
  #source;
  /** The code point offset of each character that takes two UTF-16 units, in ascending order. */
  #astralOffsets;

  /** `source` is a document of /v1/documents. */
  constructor(source) {
    this.#source = source;
    this.#astralOffsets = Array.from(
      source.text.matchAll(/[\u{10000}-\u{10FFFF}]/gu),
      (match, index) => match.index - index,
    );
  }

  slice(start, end) {
    const toUtf16 = (offset) => offset + countLeading(this.#astralOffsets, (astralOffset) => astralOffset < offset);
    return this.#source.text.slice(toUtf16(start), toUtf16(end));
  }

  getCue(offset) {
    return findEntry(this.#source.cues, offset);
  }

  getPage(offset) {
    return findEntry(this.#source.page_starts, offset)?.page ?? null;
  }

  /** Return when a span was spoken as `{start, end}` in seconds, or null. `end` is Infinity if it is unknown. */
  getInterval([startOffset, endOffset]) {
    const start = parseTimestamp(this.getCue(startOffset)?.start);
    const end = parseTimestamp(this.getCue(endOffset - 1)?.end);
    return start === null ? null : { start, end: end > start ? end : Infinity };
  }
}

/** Return the last of `entries`, which are sorted by `offset`, that starts at or before `offset`. */
function findEntry(entries, offset) {
  return entries[countLeading(entries, (entry) => entry.offset <= offset) - 1];
}

/** Binary search for the length of the prefix of `items` that satisfies `predicate`. */
function countLeading(items, predicate) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (predicate(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}
