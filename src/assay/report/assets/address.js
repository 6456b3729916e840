// All that a screen shows follows from the part of the address after "#", so any view can be sent to a colleague.
import { el } from "./dom.js";

/** @typedef {Record<string, any>} Place */

/** @returns {Place} */
export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const queryOf = (/** @type {Place} */ place) =>
  String(new URLSearchParams(Object.entries(place).filter(([, value]) => value)));
export const addressOf = (/** @type {Place} */ place) => `#${queryOf(place)}`;
export const link = (/** @type {Place} */ place, ...content) => el("a", { href: addressOf(place) }, content);
export const buttonLink = (/** @type {Place} */ place, ...content) => el("a.button", { href: addressOf(place) }, content);

export function go(/** @type {Place} */ place) {
  location.hash = addressOf(place);
}

/** For a filter, which redraws only its own part and is no step to go back over. */
export function remember(/** @type {Place} */ place) {
  history.replaceState(null, "", addressOf(place));
}

/** The part of a place that says whose cases they are: a run's, or those of two sides. */
export const scopeOf = (/** @type {Place} */ { run, a, b }) => (a ? { a, b } : { run });
