// The list of cases by systems, with its filters.
import { link, remember, scopeOf } from "./address.js";
import { badge, card, caution, chooser, control, counted, el, heading, note, number, present, put, shortened, table } from "./dom.js";
import { casesAt, columnsAt, showText, showsOf, sliceText, slicesOf } from "./filters.js";
import { source } from "./source.js";

const PAGE = 50;
const FEW_COLUMNS = 3;
export const HIDDEN = "A holdout case. Its text stays hidden, so that nobody tunes to it.";

export const trailTo = (evalName, place) => (source.isApp
  ? [[{ eval: evalName }, evalName], place.a ? [{ view: "compare", eval: evalName, ...scopeOf(place) }, "Comparison"] : [scopeOf(place), "Run"]]
  : []);

export const labelsOf = (board, index) =>
  slicesOf(board, index).filter((slice) => !["all", "kind:typical"].includes(slice)).map(sliceText).join(", ");

export async function matchingAt(board, place) {
  const text = place.q?.trim();
  const found = text && new Set(await source.search(scopeOf(place), text));
  return casesAt(board, place).filter((index) => !found || found.has(board.ids[index]));
}

export function outcomeBadge({ passed, failed, missing }, isBrief = false) {
  const trials = passed + failed + missing;
  const state = failed ? "fail" : missing ? "missing" : passed ? "pass" : "not_applicable";
  if (trials <= 1) return badge(state);
  return badge(state, isBrief ? `${passed}/${trials}` : `${failed || missing || passed} of ${trials} ${state}`);
}

export function outcomeCell(column, index, isBrief = false) {
  const [passed, failed, missing] = [column.passed[index], column.failed[index], column.missing[index]];
  const notes = Object.entries({ crossed: "boundary", broke: "broke", fixed: "fixed" });
  return [outcomeBadge({ passed, failed, missing }, isBrief), note(present([
    notes.map(([set, text]) => column.sets[set].includes(index) && text), failed > 0 && missing > 0 && `${missing} missing`]).join(", "))];
}

/** The input, and a reason from the very system and scorer that the filter names. */
export function inputAndWhy(board, place, index, row) {
  if (!row) return note("Its text is not in this file.");
  const scorer = /^(?:scorer|unscored):(.*)/.exec(place.show ?? "")?.[1];
  const columns = columnsAt(board, place);
  const inSet = columns.filter(({ sets }) => sets[place.show]?.includes(index));
  const reasons = (inSet.length ? inSet : columns).flatMap((column) => row.why[board.columns.indexOf(column)]
    .filter((why) => !scorer || why.startsWith(`${scorer}:`))
    .map((why) => (columns.length > 1 ? `${column.title} · ` : "") + why));
  return row.input == null ? note(HIDDEN) : [el("p", shortened(row.input, 160)), el("p.why", shortened(reasons[0] ?? "", 200))];
}

export const caseLink = (place, id) => link({ ...place, view: null, case: id }, el("span.id", shortened(id, 60)));

export async function casesScreen(place) {
  const board = await source.board(scopeOf(place));
  const [holder, status, pager] = [el("div.grid"), el("span.note", { role: "status" }), el("span.controls")];
  let turn = 0;

  async function draw(changes = {}) {
    const mine = ++turn;
    remember(place = { ...place, ...changes });
    holder.setAttribute("aria-busy", "true");
    const matching = await matchingAt(board, place);
    const page = Math.max(0, Math.min(+place.page || 0, Math.ceil(matching.length / PAGE) - 1));
    const shown = matching.slice(page * PAGE, (page + 1) * PAGE);
    const rows = shown.length ? await source.rows(scopeOf(place), shown) : new Map();
    if (mine !== turn) return;
    const columns = columnsAt(board, place);
    put(holder, shown.length > 0 && table([
      ["Case", ...columns.map(({ title }) => title), "Input, and why it failed"],
      ...shown.map((index) => [
        [caseLink(place, board.ids[index]), note(labelsOf(board, index))],
        ...columns.map((column) => outcomeCell(column, index, columns.length > FEW_COLUMNS)),
        inputAndWhy(board, place, index, rows.get(board.ids[index])),
      ])], columns.length > FEW_COLUMNS ? "stacks.many" : "stacks"),
    shown.length > 0 && columns.length > FEW_COLUMNS && note("A figure such as 2/3 says how many of a case’s trials passed."));
    holder.removeAttribute("aria-busy");
    status.textContent = shown.length ? `${number(page * PAGE + 1)}–${number(page * PAGE + shown.length)} of ${number(matching.length)}` : "No case matches.";
    const turnTo = (text, to, isPossible) => el("button", { disabled: !isPossible && "", onclick: () => filter({ page: to }) }, text);
    put(pager, matching.length > PAGE && [turnTo("← Previous", page - 1, page > 0), turnTo("Next →", page + 1, (page + 1) * PAGE < matching.length)]);
  }

  const filter = (changes) => draw({ page: null, ...changes }).catch((error) => put(holder, caution(error.message)));
  // A filter from the address is offered even where it has no case, or the list would not say what it shows.
  const choose = (label, key, values, text) => (values.length > 1 || place[key])
    && chooser(label, [...new Set([...values, place[key] ?? ""])].map((value) => [value, text(value)]), place[key] ?? "", (value) => filter({ [key]: value }));
  let typing = 0;
  const search = control("input", { type: "search", placeholder: "Ids, inputs and answers", value: place.q, oninput() {
    clearTimeout(typing);
    typing = setTimeout(() => filter({ q: search.value }), 250);
  } });
  const slices = [...new Set(board.slices.flat())].sort().slice(0, 2000);
  const titles = board.columns.map(({ title }) => title);
  await draw();
  return {
    title: `Cases · ${board.eval}`,
    trail: trailTo(board.eval, place),
    onLeave() {
      clearTimeout(typing);
      turn++;
    },
    content: [
      heading("Cases, worst first"),
      board.total > board.ids.length && caution(`Only the worst ${number(board.ids.length)} of ${counted(board.total, "case")} are listed. The scores count every case.`),
      board.total > board.detailed && caution(`To stay quick, this file has the text of the worst ${number(board.detailed)} of ${counted(board.total, "case")}. `, source.elsewhere("CASE")),
      card(null,
        el("div.controls", el("label.field.wide", el("span", "Search"), search),
          choose("Show", "show", showsOf(board), showText),
          choose("Tag", "slice", ["", ...slices], (slice) => (slice ? sliceText(slice) : "Any tag")),
          choose("System", "system", titles.length > 1 ? ["", ...titles] : [""], (title) => title || "Any system")),
        el("p.spread", status, pager), holder),
    ],
  };
}
