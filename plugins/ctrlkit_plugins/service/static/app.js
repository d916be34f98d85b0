/** The entry point: connects to the service, reads the user's input, and switches between the two views. */

import { ApiError, fetchCapabilities, fetchDocuments } from "./api.js";
import { getElement } from "./dom.js";
import { formatMegabytes } from "./formatting.js";
import { bindIntake, renderFileHint } from "./intake.js";
import { JobStatus } from "./job-status.js";
import { closeWorkspace, hasUnsavedEdits, openWorkspace } from "./workspace.js";

const status = new JobStatus(getElement("intake-status"));
let capabilities = null;

async function loadCapabilities(job) {
  capabilities ??= await fetchCapabilities(job);
  renderFileHint(capabilities);
}

function connect() {
  loadCapabilities().catch((error) => status.showError(error, connect));
}

const confirmDiscard = () =>
  !hasUnsavedEdits() || confirm("Discard your edits? They have not been copied or downloaded.");

/** Show the workspace under `title`, or the start view if it is null. */
function showView(title) {
  getElement("intake").hidden = title !== null;
  getElement("workspace").hidden = getElement("document-header").hidden = title === null;
  getElement("document-title").textContent = title;
  document.title = title === null ? "ctrlkit" : `${title} · ctrlkit`;
  if (title === null) closeWorkspace();
}

/** Read `input`, which is a `File` or pasted text, and open its first document. */
async function openInput(input) {
  // Only a drop gets here from the workspace, and it may be an accident.
  if (!getElement("workspace").hidden && !confirm("Close this document and its summary, and open the dropped file?"))
    return;
  showView(null);
  const file = input instanceof File ? input : null;
  const title = file?.name ?? "Pasted text";
  try {
    const response = await status.run(`Reading ${file?.name ?? "the text"}`, async (job) => {
      await loadCapabilities(job);
      if (file) await validateFile(file);
      return fetchDocuments(input, job);
    });
    if (!response) return getElement("choose-file").focus();
    if (!file) response.documents[0].row.id = title;
    showView(title);
    showDocuments(response, file);
    getElement("document-title").focus();
  } catch (error) {
    status.showError(error, () => openInput(input));
  }
}

/** fetch() reports an upload that is unreadable, or refused while in progress, as a network error. */
async function validateFile(file) {
  const maxBytes = capabilities.max_upload_bytes;
  if (file.size > maxBytes) {
    const message = `The file has ${formatMegabytes(file.size)}, and the limit is ${formatMegabytes(maxBytes)}.`;
    throw new ApiError({ type: "too_large", message });
  }
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw new ApiError({ type: "input_error", message: "It is a directory, or has changed since it was chosen." });
    });
}

function showDocuments({ documents, errors = [] }, file) {
  const picker = getElement("document-picker");
  const rowNotes = errors.map(({ id, error }) => `Skipped ${id}: ${error}`);
  let openIndex = 0;
  const open = () =>
    openWorkspace(capabilities, documents[openIndex], file, [...documents[openIndex].notes, ...rowNotes]);
  picker.replaceChildren(...documents.map(({ id }) => new Option(id)));
  getElement("document-picker-field").hidden = documents.length === 1;
  picker.onchange = () => {
    if (!confirmDiscard()) return void (picker.selectedIndex = openIndex);
    openIndex = picker.selectedIndex;
    open();
  };
  open();
}

getElement("new-document").onclick = () => {
  if (!confirmDiscard()) return;
  showView(null);
  getElement("choose-file").focus();
};
addEventListener("beforeunload", (event) => hasUnsavedEdits() && event.preventDefault());
bindIntake(openInput);
connect();
