// How one side differs from another: against the baseline in a run, or on a screen of its own.
import { link } from "./address.js";
import { badge, caution, el, note, number, table } from "./dom.js";
import { casesLink, sliceText } from "./filters.js";

export const comparisonBadge = ({ verdict }) => badge(verdict, verdict === "inconclusive" ? "no clear change" : verdict);

/** `place` names the later side's cases, and `names` are those of the two sides. */
export function comparisonView(comparison, board, place, names) {
  const sliceLink = (name) => link({ ...place, view: "cases", slice: name.startsWith("kind:") ? name : `tag:${name}` }, sliceText(name));
  const moved = ["broke", "fixed"].map((show) => comparison[show] > 0
    && link({ ...place, view: "cases", show }, badge(show, `${number(comparison[show])} ${show}`)));
  const failing = (name) => casesLink(board, { ...place, slice: "all", show: name === "pass_rate" ? "failed" : `scorer:${name.split(".")[0]}` });
  return [
    comparison.notes.map((text) => caution(text)),
    el("p", comparison.text),
    el("p.controls", moved),
    comparison.rows.length > 0 && table([["Metric", ...names, "Change", "Failing"],
      ...comparison.rows.map(([name, ...cells]) => [el("code", name), ...cells, failing(name)])], "stacks"),
    comparison.slices.length > 0 && table([["Where it moved most", ...names, "Change", "Cases"],
      ...comparison.slices.slice(0, 8).map(([name, ...cells]) => [sliceLink(name), ...cells])], "stacks"),
    el("h4", "What differs"),
    comparison.changes.length ? comparison.changes.map(setupChange) : note("Nothing in how the two were set up."),
  ];
}

function setupChange({ text, diff }) {
  const lineOf = (line) => el(`span.${{ "+": "good", "-": "bad" }[line[0]] ?? "context-line"}`, line);
  return [el("p", text), diff && el("pre.diff", diff.split("\n").map(lineOf))];
}
