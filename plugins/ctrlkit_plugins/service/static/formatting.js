/** Formats names, numbers and timestamps for display. */

const TIMESTAMP = /^(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)$/;
const RTL_LETTER = /[\p{Script=Arabic}\p{Script=Hebrew}\p{Script=Syriac}\p{Script=Thaana}]/gu;

/** Return the direction of most letters. `dir="auto"` uses only the first, which may belong to a foreign name. */
export function detectDirection(text) {
  const rtlCount = text.match(RTL_LETTER)?.length;
  return rtlCount && 2 * rtlCount > text.match(/\p{L}/gu)?.length ? "rtl" : "ltr";
}

/** Replace control characters with spaces and drop bidirectional overrides, as the writers do. */
export const removeControlCharacters = (text) =>
  text.replace(/\p{Cc}/gu, " ").replace(/[\u202a-\u202e\u2066-\u2069]/g, "");

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatName = (name) => capitalize(name.replaceAll("_", " "));

export const formatNumber = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatMegabytes = (byteCount) => `${formatNumber(byteCount / 1e6)} MB`;

/** Return the seconds of a "[HH:]MM:SS[.mmm]" timestamp, or null for any other text, such as a chat's date. */
export function parseTimestamp(text) {
  const [match, hours = 0, minutes, seconds] = TIMESTAMP.exec(text) ?? [];
  return match ? hours * 3600 + minutes * 60 + Number(seconds.replace(",", ".")) : null;
}

/** Drop the fraction and zero hours of a timestamp. Any other text is returned unchanged. */
export function formatTimestamp(text) {
  return TIMESTAMP.test(text) ? text.replace(/[.,]\d+$/, "").replace(/^0+:(?=\d+:)/, "") : text;
}
