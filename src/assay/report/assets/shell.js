// The frame around the screens: the way back, loading, errors, and the keyboard's focus.
import { here, link } from "./address.js";
import { caution, el, heading, put } from "./dom.js";

/**
 * @typedef {object} Screen
 * @property {string} title
 * @property {any[][]} [trail] The screens above it, each as its place and its name.
 * @property {any} content
 * @property {(event: KeyboardEvent) => void} [onKey]
 * @property {() => void} [onLeave]
 */

export const isTyping = (/** @type {KeyboardEvent} */ { target }) =>
  target instanceof HTMLElement && target.matches("input, textarea, select");

/** The same place can have its parts in any order. */
const sorted = (/** @type {string} */ hash) => hash.slice(1).split("&").sort().join("&");

/**
 * @param {(place: import("./address.js").Place) => Promise<Screen>} screenAt
 * @param {[import("./address.js").Place, string]} home
 * @param {any} [corner]
 */
export function startShell(screenAt, home, corner) {
  const trail = el("div.trail");
  const main = el("main");
  document.body.append(el("nav", { "aria-label": "Where you are" }, el("div", trail, corner)), main);
  const left = new Map();
  let turn = 0;
  /** @type {Screen | null} */
  let shown = null;

  async function show() {
    const mine = ++turn;
    shown?.onLeave?.();
    shown = null;
    main.setAttribute("aria-busy", "true");
    /** @type {Screen} */
    const screen = await screenAt(here()).catch((error) =>
      ({ title: "This can’t be shown", content: [heading("This can’t be shown"), caution(error.message)] }));
    if (mine !== turn) return screen.onLeave?.();
    shown = screen;
    document.title = screen.title;
    put(trail, [home, ...(screen.trail ?? [])].map(([place, text]) => link(place, text)));
    put(main, screen.content);
    main.removeAttribute("aria-busy");
    const before = left.get(sorted(location.hash));
    const again = before && [...main.querySelectorAll("a")].find((each) => each.hash === before.to);
    (again || main.querySelector("h1"))?.focus({ preventScroll: true });
    scrollTo(0, again ? before.scroll : 0);
  }

  addEventListener("hashchange", ({ oldURL }) => {
    left.set(sorted(new URL(oldURL).hash), { scroll: scrollY, to: location.hash });
    show();
  });
  addEventListener("keydown", (event) => event.altKey || event.ctrlKey || event.metaKey || shown?.onKey?.(event));
  addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
  show();
}
