/** The access token: taken from the URL fragment or a dialog, and kept for the lifetime of the tab. */

import { getElement } from "./dom.js";

const STORAGE_KEY = "ctrlkit-token";
const dialog = getElement("token-dialog");

export const getToken = () => sessionStorage.getItem(STORAGE_KEY);

/** Ask the user for a token. Resolves to false if the dialog is dismissed. */
export async function promptForToken() {
  const input = getElement("token-input");
  if (!dialog.open) {
    getElement("token-error").hidden = !getToken();
    input.value = dialog.returnValue = "";
    dialog.showModal();
  }
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue) sessionStorage.setItem(STORAGE_KEY, input.value.trim());
  return Boolean(dialog.returnValue);
}

function consumeTokenFragment() {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (!token) return;
  // fetch() throws on a header value outside Latin-1, which would read as a lost connection.
  if (/^[!-~]+$/.test(token)) sessionStorage.setItem(STORAGE_KEY, token);
  history.replaceState(null, "", location.pathname + location.search);
}

consumeTokenFragment();
addEventListener("hashchange", consumeTokenFragment);
