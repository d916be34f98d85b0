/** The view of an open document: runs its summary jobs and exports their results. */

import { fetchSummary } from "./api.js";
import { readControls, renderControls, showFieldError } from "./controls.js";
import { announce, getElement, renderNotes, showToast } from "./dom.js";
import { copyVersion, downloadVersion, renderExportMenu } from "./exporting.js";
import { formatCount } from "./formatting.js";
import { Version } from "./history.js";
import { JobStatus } from "./job-status.js";
import { describeMissedTargets } from "./outcomes.js";
import { loadPlayer } from "./player.js";
import { Review } from "./review.js";
import { renderBlocks } from "./summary-view.js";

const status = new JobStatus(getElement("summary-status"));
/** The open document and its `Review`, or null. */
let [source, review] = [null, null];
let isSummarizing = false;

export const hasUnsavedEdits = () => Boolean(review?.hasUnsavedEdits);

/** Show a document of /v1/documents. `file` is the `File` that it was read from, if any. */
export function openWorkspace(capabilities, newSource, file, notes) {
  status.clear();
  source = newSource;
  review = new Review(source, showRequestError);
  const counts = [
    formatCount(source.word_count, "word"),
    source.speakers.length && formatCount(source.speakers.length, "speaker"),
  ];
  getElement("source-size").textContent = counts.filter(Boolean).join(" · ");
  getElement("source-scroller").scrollTop = 0;
  renderNotes(getElement("source-notes"), notes);
  renderControls(capabilities.attributes, source);
  renderExportMenu(capabilities.export_formats, download);
  loadPlayer(source, file);
  renderSummaryPane();
}

export function closeWorkspace() {
  status.clear();
  review?.deselect();
  [source, review] = [null, null];
  loadPlayer({ cues: [] });
}

function renderSummaryPane() {
  const showsResult = Boolean(review?.version) && !isSummarizing;
  for (const id of ["result", "summary-actions", "summary-footer"]) getElement(id).hidden = !showsResult;
  getElement("summary-placeholder").hidden = showsResult || isSummarizing;
  getElement("summarize").disabled = isSummarizing;
  getElement("preview").replaceChildren();
}

/** Report the failure of a request other than a summary job, unless that would hide the job's progress. */
function showRequestError(error, retry) {
  if (isSummarizing) showToast(error.message);
  else status.showError(error, retry);
}

async function summarize() {
  if (isSummarizing) return;
  review.deselect();
  const request = { ...source.row, ...readControls() };
  const [jobReview, previewSentences] = [review, []];
  let result = null;
  let failure = null;
  const job = status.run(
    "Starting",
    (options) => fetchSummary(request, options),
    (sentence) => {
      previewSentences.splice(sentence.index, Infinity, sentence);
      getElement("preview").replaceChildren(...renderBlocks(previewSentences));
    },
  );
  isSummarizing = true;
  renderSummaryPane();
  getElement("summary-pane").scrollIntoView();
  await job.then(
    (value) => (result = value),
    (error) => (failure = error),
  );
  isSummarizing = false;
  renderSummaryPane();
  if (review !== jobReview) return;
  if (result) {
    review.addVersion(new Version(request, result));
    renderSummaryPane();
    announce(`Summary ready: ${formatCount(result.sentences.length, "sentence")}. ${describeMissedTargets(result)}`);
  }
  // Focus was on the cancel button, unless the user has moved on to a field.
  if (document.activeElement === document.body) getElement(result ? "summary-title" : "summarize").focus();
  if (failure && !showFieldError(failure)) status.showError(failure, summarize);
}

async function download(format) {
  review.savePendingEdit();
  const { version } = review;
  try {
    await downloadVersion(version, format);
    version.isExported = true;
  } catch (error) {
    showRequestError(error, () => download(format));
  }
}

getElement("controls").onsubmit = (event) => {
  event.preventDefault();
  summarize();
};

getElement("copy").onclick = () => {
  review.savePendingEdit();
  const isCopied = copyVersion(review.version);
  review.version.isExported ||= isCopied;
  showToast(isCopied ? "Summary copied" : "The browser refused to copy. Download the summary instead");
};

document.addEventListener("keydown", (event) => {
  if (!review || isSummarizing || document.querySelector("dialog[open], :popover-open")) return;
  const [key, hasModifier] = [event.key?.toLowerCase(), event.ctrlKey || event.metaKey];
  if (hasModifier && key === "enter") summarize();
  else if (event.target.matches("input:not([type=checkbox]), textarea, select")) return;
  else if (hasModifier && (key === "z" || key === "y")) review.moveInHistory(key === "y" || event.shiftKey ? 1 : -1);
  else if (key === "escape") review.deselect();
  else return;
  event.preventDefault();
});
