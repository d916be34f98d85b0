/** Lays out a summary's sentences as headings, paragraphs and lists. */

import { createElement } from "./dom.js";
import { detectDirection } from "./formatting.js";

const FULL_WIDTH_ENDING = /[。！？」』]$/;

/** Return the block elements of `sentences`. `renderSentence` gives the node or string of each. */
export function renderBlocks(sentences, renderSentence = ({ text }) => text) {
  const blocks = [];
  sentences.forEach((sentence, position) => {
    const previous = sentences[position - 1];
    const startsSection = !previous || (sentence.section ?? null) !== (previous.section ?? null);
    const startsBlock = startsSection || Boolean(sentence.item) !== Boolean(previous.item);
    if (startsSection && sentence.section) blocks.push(createElement("h3", {}, sentence.section));
    if (startsBlock) blocks.push(createElement(sentence.item ? "ul" : "p"));
    const node = renderSentence(sentence);
    if (sentence.item) blocks.at(-1).append(createElement("li", {}, node));
    else blocks.at(-1).append(startsBlock || FULL_WIDTH_ENDING.test(previous.text) ? "" : " ", node);
  });
  for (const block of blocks) block.dir = detectDirection(block.textContent);
  return blocks;
}

/** Return the clipboard content of `sentences` by media type, so that a paste keeps headings and lists. */
export function serializeBlocks(sentences) {
  const blocks = renderBlocks(sentences);
  const toText = (block) =>
    block.matches("ul") ? [...block.children].map((item) => `- ${item.textContent}`).join("\n") : block.textContent;
  return {
    "text/plain": blocks.map(toText).join("\n\n"),
    "text/html": blocks.map((block) => block.outerHTML).join(""),
  };
}
