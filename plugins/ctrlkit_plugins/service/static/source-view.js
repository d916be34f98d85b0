/** Renders the source, marks the cited spans, and scrolls to them. */

import { createElement, getElement } from "./dom.js";
import { detectDirection, formatTimestamp } from "./formatting.js";

/** The browser lays out only the chunks near the viewport, so that a long source stays responsive. */
const CHUNK_CHARACTERS = 4000;
const ESTIMATED_LINE_CHARACTERS = 60;
/** Chunks that come into view replace their estimated height, which moves the target of a scroll. */
const SCROLL_CORRECTION_FRAMES = 3;

export class SourceView {
  #text;
  /** `{span, element}` for each rendered run of text. */
  #segments = [];
  #markedSegments = [];
  /** The span of each `mark` element. */
  #marks = new Map();
  #scrollFrame = 0;

  /** `text` is the `SourceText` of `source`. `onMarkClick` receives the span of a clicked mark. */
  constructor(source, text, onMarkClick) {
    this.#text = text;
    const container = getElement("source");
    container.lang = source.language;
    container.replaceChildren(this.#renderChunks(source.blocks));
    container.onclick = ({ target }) =>
      this.#marks.has(target) && getSelection().isCollapsed && onMarkClick(this.#marks.get(target));
  }

  /** Mark `spans` as cited, in place of those marked before. */
  markSpans(spans) {
    for (const { span, element } of this.#markedSegments) element.textContent = this.#text.slice(...span);
    this.#marks.clear();
    this.#markedSegments = this.#segments.filter(({ span }) => spans.some((cited) => isOverlapping(cited, span)));
    for (const { span, element } of this.#markedSegments) {
      const innerOffsets = spans.flat().filter((offset) => span[0] < offset && offset < span[1]);
      const offsets = [...new Set([...span, ...innerOffsets])].sort((a, b) => a - b);
      const nodes = offsets.slice(1).map((end, index) => {
        const part = [offsets[index], end];
        if (!spans.some((cited) => isOverlapping(cited, part))) return this.#text.slice(...part);
        const mark = createElement("mark", {}, this.#text.slice(...part));
        this.#marks.set(mark, part);
        return mark;
      });
      element.replaceChildren(...nodes);
    }
  }

  /** Highlight `spans`, which must be marked, and scroll to `currentSpan` if there is one. */
  highlightSpans(spans, currentSpan) {
    for (const [mark, part] of this.#marks) {
      mark.classList.toggle(
        "selected",
        spans.some((span) => isOverlapping(span, part)),
      );
      mark.classList.toggle("current", Boolean(currentSpan) && isOverlapping(currentSpan, part));
    }
    cancelAnimationFrame(this.#scrollFrame);
    const mark = getElement("source").querySelector(".current");
    if (mark) this.#scrollTo(mark, SCROLL_CORRECTION_FRAMES);
  }

  #scrollTo(mark, remainingFrames) {
    // scrollIntoView() would also scroll the page, away from the selected sentence.
    const scroller = getElement("source-scroller");
    const [target, viewport] = [mark, scroller].map((element) => element.getBoundingClientRect());
    scroller.scrollTop += target.top - viewport.top - Math.max(0, viewport.height - target.height) / 2;
    if (remainingFrames) this.#scrollFrame = requestAnimationFrame(() => this.#scrollTo(mark, remainingFrames - 1));
  }

  #renderChunks(blocks) {
    const fragment = new DocumentFragment();
    let [chunk, lineCount, previous] = [null, 0, {}];
    for (const block of blocks.flatMap((block) => this.#splitBlock(block))) {
      if (!chunk || lineCount * ESTIMATED_LINE_CHARACTERS > CHUNK_CHARACTERS) {
        [chunk, lineCount] = [fragment.appendChild(createElement("div", { className: "chunk" })), 0];
      }
      const current = {
        ...block,
        page: this.#text.getPage(block.span[0]),
        time: this.#text.getCue(block.span[0])?.start,
      };
      if (current.page && current.page !== previous.page) {
        chunk.append(createElement("p", { className: "divider", lang: "en" }, `Page ${current.page}`));
      }
      chunk.append(this.#renderBlock(current, previous));
      lineCount += Math.ceil((block.span[1] - block.span[0]) / ESTIMATED_LINE_CHARACTERS) + 1;
      chunk.style.containIntrinsicBlockSize = `auto ${lineCount}lh`;
      previous = current;
    }
    return fragment;
  }

  /** Split a block that is longer than a chunk, after a sentence or else at a space. */
  #splitBlock(block) {
    const parts = [];
    let [start, end] = block.span;
    while (end - start > CHUNK_CHARACTERS) {
      const text = this.#text.slice(start, start + CHUNK_CHARACTERS);
      const [head] = /^.*(?:\p{Sentence_Terminal}\s|[。！？])/su.exec(text) ?? /^.*\s/su.exec(text) ?? [text];
      parts.push({ ...block, span: [start, (start += [...head].length)] });
    }
    return [...parts, { ...block, span: [start, end] }];
  }

  #renderBlock({ kind, span, speaker, level, time }, previous) {
    const element = createElement("span", {}, this.#text.slice(...span));
    this.#segments.push({ span, element });
    const body = createElement("p", { className: `${kind}-block`, dir: detectDirection(element.textContent) }, element);
    body.style.setProperty("--level", level);
    if (kind === "heading") Object.assign(body, { role: "heading", ariaLevel: level > 1 ? "4" : "3" });
    const label = speaker && speaker !== previous.speaker && createElement("bdi", {}, speaker);
    const timestamp = time && time !== previous.time && createElement("span", {}, formatTimestamp(time));
    if (label) label.dataset.speaker = speaker;
    if (!label && !timestamp) return body;
    return createElement(
      "div",
      { dir: body.dir },
      createElement("p", { className: "byline" }, label, " ", timestamp),
      body,
    );
  }
}

export const isOverlapping = (a, b) => a[0] < b[1] && b[0] < a[1];
