/** Runs one cancellable request at a time, and shows its progress or its error. */

import { announce, createElement, createIcon } from "./dom.js";
import { capitalize } from "./formatting.js";

const DEFAULT_RETRY_SECONDS = 5;
const ERROR_TITLES = {
  connection_error: "The service cannot be reached",
  document_error: "This document could not be summarized",
  input_error: "This input could not be read",
  no_summary_error: "No summary passed the checks",
  queue_full: "The service is busy",
  target_error: "An option cannot be met",
  too_large: "This input is too large",
  unanswerable_error: "The document does not answer the question",
  unauthorized: "An access token is required",
  unsupported_media_type: "This file type is not supported",
};
const NON_RETRYABLE_ERRORS = new Set([
  "input_error",
  "invalid_request",
  "no_summary_error",
  "target_error",
  "too_large",
  "unanswerable_error",
  "unsupported_media_type",
]);

export class JobStatus {
  #container;
  #controller = null;

  constructor(container) {
    this.#container = container;
  }

  /**
   * Run `request({signal, onEvent})` in place of any running job. A full queue is retried until it is cancelled.
   * Resolves to the request's result, or to null if it was cancelled.
   */
  async run(initialStage, request, onSentence = () => {}) {
    this.clear();
    const controller = (this.#controller = new AbortController());
    const { signal } = controller;
    const showStage = this.#showProgress();
    const onEvent = (name, data) => ({ stage: showStage, sentence: onSentence })[name]?.(data);
    announce(initialStage);
    try {
      for (;;) {
        showStage({ stage: initialStage });
        try {
          return await request({ signal, onEvent });
        } catch (error) {
          if (error.type !== "queue_full") throw error;
          const seconds = error.retryAfter ?? DEFAULT_RETRY_SECONDS;
          const stage = `${ERROR_TITLES.queue_full}. Retrying in ${seconds} s`;
          showStage({ stage });
          announce(stage);
          await waitForTimeout(seconds * 1000, signal);
        }
      }
    } catch (error) {
      if (signal.aborted) return null;
      throw error;
    } finally {
      if (this.#controller === controller) this.clear();
    }
  }

  /** Cancel the running job, and remove its progress or error. */
  clear() {
    this.#controller?.abort();
    this.#controller = null;
    this.#container.replaceChildren();
  }

  /** Show `error`, with a button that calls `retry` if the same request could succeed. */
  showError({ type, message }, retry) {
    const canRetry = retry && !NON_RETRYABLE_ERRORS.has(type);
    const title = createElement("strong", {}, ERROR_TITLES[type] ?? "The request failed");
    const banner = createElement(
      "div",
      { className: type === "unanswerable_error" ? "banner" : "banner error", role: "alert" },
      createIcon("alert"),
      createElement(
        "div",
        {},
        title,
        createElement("p", {}, /^\p{L}+ /u.test(message) ? capitalize(message) : message),
      ),
      canRetry && createElement("button", { type: "button", onclick: () => (this.clear(), retry()) }, "Try again"),
    );
    this.#container.replaceChildren(banner);
    banner.scrollIntoView({ block: "nearest" });
  }

  /** Show the progress banner, and return the function that updates it from a `stage` event. */
  #showProgress() {
    const label = createElement("p");
    const bar = createElement("progress", { ariaLabel: "Progress" });
    const cancel = createElement(
      "button",
      { type: "button", onclick: () => (this.clear(), announce("Cancelled")) },
      "Cancel",
    );
    const banner = createElement("div", { className: "banner" }, createElement("div", {}, label, bar), cancel);
    this.#container.replaceChildren(banner);
    if (document.activeElement !== document.body) cancel.focus();
    return ({ stage, progress = null }) => {
      label.textContent = bar.ariaValueText = stage;
      if (progress === null) bar.removeAttribute("value");
      else bar.value = progress;
    };
  }
}

function waitForTimeout(milliseconds, signal) {
  return new Promise((resolve, reject) => {
    setTimeout(resolve, milliseconds);
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}
