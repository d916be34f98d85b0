/** Plays moments of a recording from the user's local file. */

import { getElement } from "./dom.js";
import { parseTimestamp } from "./formatting.js";

const SEEK_TOLERANCE_SECONDS = 0.1;
const [audio, message, attachButton, fileInput] = [
  "audio",
  "player-message",
  "attach-recording",
  "recording-input",
].map(getElement);
/** The `{start, end}` that is being played, in seconds. */
let interval = null;

/** Show the player for a source with timestamps. If `file` is not the recording itself, offer to add it. */
export function loadPlayer({ cues }, file) {
  getElement("player").hidden = !cues.some(({ start }) => parseTimestamp(start) !== null);
  setRecording(getElement("player").hidden ? null : file);
}

/** Play from `start` until `end`, or pause if the argument is null. */
export function playInterval(newInterval) {
  interval = newInterval;
  if (!interval || audio.hidden) return audio.pause();
  audio.currentTime = interval.start;
  // A pause rejects the promise, and `onerror` reports an unplayable file.
  audio.play().catch(() => {});
}

/** Browsers know no media type for some recordings, so any file is tried. The player appears once it has loaded. */
function setRecording(file) {
  URL.revokeObjectURL(audio.src);
  if (file) audio.src = URL.createObjectURL(file);
  else audio.removeAttribute("src");
  audio.load();
  interval = null;
  showMessage("Play each sentence from a file on this device.");
  audio.onerror = () => /^(audio|video)\//.test(file?.type) && showMessage("This browser cannot play that file.");
}

/** Show `text` and the button that adds a recording, or the player if `text` is empty. */
function showMessage(text) {
  message.textContent = text;
  audio.hidden = Boolean(text);
  attachButton.hidden = message.hidden = !text;
}

audio.onloadedmetadata = () => showMessage("");
audio.ontimeupdate = () => interval && audio.currentTime >= interval.end && playInterval(null);
audio.onseeking = () => {
  if (interval && Math.abs(audio.currentTime - interval.start) > SEEK_TOLERANCE_SECONDS) interval = null;
};
attachButton.onclick = () => fileInput.click();
fileInput.onchange = () => {
  if (fileInput.files.length) setRecording(fileInput.files[0]);
  fileInput.value = "";
  getElement("source-scroller").focus();
};
