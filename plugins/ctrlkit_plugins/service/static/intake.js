/** The start view: takes a chosen or dropped file, or pasted text. */

import { getElement, showToast } from "./dom.js";
import { formatMegabytes } from "./formatting.js";

const FEATURED_FILE_TYPES = {
  ".pdf": "PDF",
  ".docx": "Word",
  ".pptx": "PowerPoint",
  ".vtt": "captions",
  ".mp3": "audio",
  ".mp4": "video",
};

/** Call `onInput` with each `File` or pasted string that the user submits. A file may be dropped on any view. */
export function bindIntake(onInput) {
  const [fileInput, pastedText] = ["file-input", "pasted-text"].map(getElement);
  getElement("choose-file").onclick = () => fileInput.click();
  fileInput.onchange = () => {
    const [file] = fileInput.files;
    fileInput.value = ""; // Otherwise, choosing the same file again fires no event.
    if (file) onInput(file);
  };
  pastedText.oninput = () => (getElement("use-text").disabled = !pastedText.value.trim());
  pastedText.oninput();
  getElement("intake-form").onsubmit = (event) => {
    event.preventDefault();
    if (pastedText.value.trim()) onInput(pastedText.value);
  };

  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("is-dragging");
  };
  document.ondragleave = (event) => event.relatedTarget || document.body.classList.remove("is-dragging");
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("is-dragging");
    const { files } = event.dataTransfer;
    if (files.length === 1) onInput(files[0]);
    else showToast("Drop one file at a time");
  };
}

export function renderFileHint({ file_types: fileTypes, max_upload_bytes: maxBytes }) {
  const names = Object.keys(FEATURED_FILE_TYPES).filter((suffix) => fileTypes.includes(suffix));
  const list = ["Text", ...names.map((suffix) => FEATURED_FILE_TYPES[suffix])].join(", ");
  Object.assign(getElement("file-hint"), {
    textContent: `${list} and more, up to ${formatMegabytes(maxBytes)}`,
    title: fileTypes.join(" "),
  });
}
