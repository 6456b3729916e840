// Which cases a place in the address stands for. A figure's link and the list behind it both ask here.
import { link, scopeOf } from "./address.js";
import { counted } from "./dom.js";

const isAllPassed = (column, index) => column.passed[index] > 0 && !column.failed[index] && !column.missing[index];

/** @type {Map<string, [string, (columns: any[], index: number) => boolean]>} */
const BY_COUNTS = new Map([
  ["", ["All cases", () => true]],
  ["failed", ["Failing", (columns, index) => columns.some((column) => column.failed[index] > 0)]],
  ["never", ["Never passed", (columns, index) => columns.some((column) => column.failed[index] > 0 && !column.passed[index])]],
  ["unstable", ["Passed only some trials", (columns, index) => columns.some((column) => column.passed[index] && column.failed[index])]],
  ["differ", ["Systems differ", (columns, index) => new Set(columns.map((column) => isAllPassed(column, index))).size > 1]],
  ["missing", ["Missing results", (columns, index) => columns.some((column) => column.missing[index] > 0)]],
  ["passed", ["Passing", (columns, index) => columns.every((column) => isAllPassed(column, index))]],
]);
const SET_NAMES = { crossed: "Crossed a boundary", broke: "Broke", fixed: "Fixed", scorer: "Failed ", unscored: "No result for ", finding: "" };

export function showText(show) {
  const [kind, ...name] = show.split(":");
  return BY_COUNTS.get(show)?.[0] ?? (SET_NAMES[kind] ?? kind) + name.join(":");
}

export const sliceText = (slice) => ({ all: "All but the holdout", "split:holdout": "holdout" })[slice] ?? slice.replace(/^tag:|^kind:/, "");
export const HOLDOUT = "split:holdout";
/** The slice that a run's main figures are of, where that is not every case. */
export const devSlice = (board) => (board.slices.flat().includes(HOLDOUT) ? "all" : null);
export const columnsAt = (board, { system }) => board.columns.filter(({ title }) => !system || title === system);
export const slicesOf = (board, index) => board.slices[board.slices_of[index]];

/** Indexes, the worst case first. */
export function casesAt(board, place) {
  const [columns, show] = [columnsAt(board, place), place.show ?? ""];
  const test = BY_COUNTS.get(show)?.[1];
  const inSlice = board.slices.map((slices) => !place.slice || slices.includes(place.slice));
  const candidates = test ? [...board.ids.keys()] : [...new Set(columns.flatMap(({ sets }) => sets[show] ?? []))].sort((a, b) => a - b);
  return columns.length ? candidates.filter((index) => inSlice[board.slices_of[index]] && (!test || test(columns, index))) : [];
}

/** The filters that have any case. */
export function showsOf(board) {
  const byCounts = [...BY_COUNTS].filter(([, [, test]]) => board.ids.some((_, index) => test(board.columns, index))).map(([show]) => show);
  const sets = board.columns.flatMap((column) => Object.keys(column.sets).filter((name) => column.sets[name].length));
  return [...new Set([...byCounts, ...sets])];
}

/** A link that says how many cases it leads to. Nothing where there are none. */
export function casesLink(board, place, wording = (text) => text) {
  const count = casesAt(board, place).length;
  const text = counted(count, "case") + (board.total > board.ids.length ? " listed" : "");
  return count > 0 && link({ ...scopeOf(place), view: "cases", ...place }, wording(text));
}
