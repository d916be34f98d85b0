/** Shows whether each target of a result was met. */

import { createElement, createIcon, getElement } from "./dom.js";
import { formatName, formatNumber } from "./formatting.js";

const OUTCOMES = new Map([
  [true, { className: "met", icon: "check", label: "met" }],
  [false, { className: "missed", icon: "close", label: "missed" }],
  [null, { className: "", icon: "dash", label: "" }],
]);

/** With `isStale`, the sentences have changed since `result` was measured, so only its targets are shown. */
export function renderOutcomes(result, isStale) {
  const items = Object.entries(result.targets).map(([name, value]) => {
    const requested = [value].flat().join(", ");
    const { className, icon, label } = OUTCOMES.get(isStale ? null : result.met[name]);
    const outcome = isStale ? "not measured yet" : describeOutcome(requested, result.achieved[name], label);
    return createElement(
      "li",
      { className },
      createIcon(icon),
      createElement("strong", {}, formatName(name)),
      " ",
      createElement("bdi", { title: requested }, requested),
      " ",
      createElement("span", { className: "outcome" }, outcome),
    );
  });
  const list = getElement("outcomes");
  list.replaceChildren(...items);
  list.hidden = !items.length;
}

function describeOutcome(requested, achieved, label) {
  if (achieved === null) return "not measured";
  if (!label) return `score ${formatNumber(achieved)}`;
  // A target without a number, such as a format, measures its violations.
  return achieved || /\d/.test(requested) ? `${label}: ${formatNumber(achieved)}` : label;
}

export function describeMissedTargets({ met }) {
  const names = Object.keys(met).filter((name) => met[name] === false);
  return names.length ? `Missed targets: ${names.map(formatName).join(", ")}.` : "";
}
