/** Copies a summary to the clipboard, or downloads it through one of the service's writers. */

import { fetchExport } from "./api.js";
import { createElement, getElement } from "./dom.js";
import { formatName } from "./formatting.js";
import { serializeBlocks } from "./summary-view.js";

/** In menu order. A plugin's writer follows, under its own name. */
const FORMAT_LABELS = {
  docx: "Word",
  markdown: "Markdown",
  text: "Plain text",
  html: "Web page",
  json: "JSON",
  jsonl: "JSON Lines",
  csv: "CSV",
};
const OBJECT_URL_MILLISECONDS = 60_000;

export function renderExportMenu(formats, onSelect) {
  const menu = getElement("export-menu");
  const order = [...Object.keys(FORMAT_LABELS), ...formats.map(({ name }) => name)];
  const buttons = formats
    .toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name))
    .map((format) =>
      createElement(
        "button",
        {
          type: "button",
          className: "quiet",
          title: format.help,
          onclick: () => (menu.hidePopover(), onSelect(format)),
        },
        FORMAT_LABELS[format.name] ?? formatName(format.name),
        " ",
        createElement("span", { className: "hint" }, format.suffix),
      ),
    );
  menu.replaceChildren(...buttons);
}

export async function downloadVersion(version, format) {
  const href = URL.createObjectURL(await fetchExport(version.revision, format.name));
  const stem = version.result.id.replace(/\.\w+$/, "");
  createElement("a", { href, download: `${stem}-summary${format.suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_MILLISECONDS);
}

/** Returns whether it succeeded. `navigator.clipboard` is missing on plain HTTP off loopback, so this uses a copy event. */
export function copyVersion(version) {
  document.oncopy = (event) => {
    for (const [type, content] of Object.entries(serializeBlocks(version.sentences)))
      event.clipboardData.setData(type, content);
    event.preventDefault();
  };
  const isCopied = document.execCommand("copy");
  document.oncopy = null;
  return isCopied;
}
