/** Shows one sentence's evidence: highlights it in the source, steps through its spans, and plays them. */

import { announce, getElement } from "./dom.js";
import { formatTimestamp } from "./formatting.js";
import { playInterval } from "./player.js";
import { SourceText } from "./source-text.js";
import { isOverlapping, SourceView } from "./source-view.js";

export class EvidenceNavigator {
  #text;
  #view;
  #sentences = [];
  #spans = [];
  #spanIndex = 0;

  /** Render `source`. `onCitationClick` receives a sentence that cites the clicked text, and the span that it cites. */
  constructor(source, onCitationClick) {
    this.#text = new SourceText(source);
    this.#view = new SourceView(source, this.#text, (clickedSpan) => {
      for (const sentence of this.#sentences) {
        const span = listSpans(sentence).find((cited) => isOverlapping(cited, clickedSpan));
        if (span) return onCitationClick(sentence, span);
      }
    });
    getElement("previous-evidence").onclick = () => this.#step(-1);
    getElement("next-evidence").onclick = () => this.#step(1);
  }

  markCitations(sentences) {
    this.#sentences = sentences;
    this.#view.markSpans(sentences.flatMap(listSpans));
  }

  /** Highlight the evidence of `sentence`, or none if it is undefined, and scroll to `span`. */
  show(sentence, span = sentence?.span) {
    this.#spans = sentence ? listSpans(sentence) : [];
    this.#spanIndex = Math.max(
      0,
      this.#spans.findIndex((cited) => span && isOverlapping(cited, span)),
    );
    this.#render();
    if (!sentence) playInterval(null);
  }

  /** Play the current span from the recording, and announce it to screen readers. */
  presentCurrentSpan() {
    const span = this.#spans[this.#spanIndex];
    playInterval(span ? this.#text.getInterval(span) : null);
    announce(
      span ? `${getElement("evidence-position").textContent}: ${this.#text.slice(...span)}` : "No evidence was found.",
    );
  }

  #step(step) {
    this.#spanIndex = (this.#spanIndex + step + this.#spans.length) % this.#spans.length;
    this.#render();
    this.presentCurrentSpan();
  }

  #render() {
    getElement("evidence-stepper").hidden = this.#spans.length < 2;
    getElement("evidence-position").textContent = `Evidence ${this.#spanIndex + 1} of ${this.#spans.length}`;
    this.#view.highlightSpans(this.#spans, this.#spans[this.#spanIndex]);
  }
}

/** Return the evidence spans in source order. */
function listSpans({ span, spans }) {
  const lacksBestSpan = span && !spans.some((cited) => isOverlapping(cited, span));
  return [...spans, ...(lacksBestSpan ? [span] : [])].sort((a, b) => a[0] - b[0]);
}

/** Return the labels that say how well `sentence` is supported, and where. */
export function describeEvidence({ span, support, evidence, edited, time, pages, owner, due }) {
  const pageNumbers = [...new Set(pages?.filter(Boolean))];
  return [
    edited ? "Edited, not checked" : span ? describeSupport(support, evidence) : "No evidence found",
    time && formatTimestamp(time[0]),
    pageNumbers.length && `Page ${pageNumbers.join(", ")}`,
    !edited && owner && `Owner: ${owner}`,
    !edited && due && `Due: ${due}`,
  ].filter(Boolean);
}

/** A support of 1 is no probability: it marks a quotation, which has no `evidence`, or a passed audit. */
function describeSupport(support, evidence) {
  if (support === null) return "Cited, not checked";
  if (support === 1) return evidence ? "Checked against the source" : "Quoted from the source";
  return `Support ${Math.floor(support * 100)}%`;
}
