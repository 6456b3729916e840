// One case: what was asked, each system's answers side by side, how they changed, and the case's history.
import { addressOf, go, link, scopeOf } from "./address.js";
import { answerCard, askedView, cutNotice } from "./answer.js";
import { HIDDEN, labelsOf, matchingAt, outcomeBadge, outcomeCell, trailTo } from "./cases.js";
import { badge, card, caution, el, heading, later, moment, note, section, table } from "./dom.js";
import { columnsAt } from "./filters.js";
import { isTyping } from "./shell.js";
import { source } from "./source.js";

export async function caseScreen(place) {
  const { case: id, ...filters } = place;
  const [board, detail] = await Promise.all([source.board(scopeOf(place)), source.detail(scopeOf(place), id)]);
  const [index, matching] = [board.ids.indexOf(id), await matchingAt(board, place)];
  const list = { ...filters, view: "cases" };
  const neighbour = (step) => {
    const other = matching.includes(index) ? matching[matching.indexOf(index) + step] : undefined;
    return other != null && { ...place, case: board.ids[other] };
  };
  const step = (to, rel, text) => to && el("a.button", { href: addressOf(to), rel }, text);
  const columns = place.a ? board.columns : columnsAt(board, place);
  const own = (items, column) => (items ?? []).filter((item) => item.column === board.columns.indexOf(column));
  const isCut = detail?.case?.cut || detail?.answers.some((answer) => answer.cut || answer.scores.some((score) => score.cut));
  const isChangeWorthShowing = (change) => place.a || change.old_outcome !== change.new_outcome || columns.length === 1;
  return {
    title: `${id} · ${board.eval}`,
    trail: [...trailTo(board.eval, place), [list, "Cases"]],
    onKey(event) {
      const to = { ArrowLeft: neighbour(-1), ArrowRight: neighbour(1), Escape: list }[event.key];
      if (to && !isTyping(event) && !event.shiftKey) go(to);
    },
    content: el("div.case",
      el("div.spread.wraps", heading(id), el("span.controls", step(neighbour(-1), "prev", "← Previous"), step(neighbour(1), "next", "Next →"))),
      index >= 0 && note(labelsOf(board, index)),
      board.cautions.map((text) => caution(text)),
      !detail && caution("This file does not have the text of this case. ", source.elsewhere(id)),
      isCut && cutNotice(id),
      detail && card("What was asked", detail.case ? askedView(detail.case) : note(HIDDEN)),
      section("changes", "What changed", columns.flatMap((column) =>
        own(detail?.changes, column).filter(isChangeWorthShowing).map((change) => changeCard(change, column, board, place)))),
      index >= 0 && el("div.columns", columns.map((column) => el("div",
        el("h2.spread", column.title, el("span.outcome", outcomeCell(column, index))),
        el(columns.length > 1 ? "div" : "div.columns", alike(own(detail?.answers, column)).map(answerCard))))),
      columns.length < board.columns.length && note(link({ ...place, system: null }, "Show the other systems too")),
      source.isApp && section("history", "This case in the latest runs", card(null,
        later(source.caseHistory(board.eval, id), (runs) => caseHistory(runs, id))))),
  };
}

function changeCard(change, column, board, place) {
  const side = (title, outcome, stretches, mark) => el("div", el("p.spread", el("b", title), badge(outcome)),
    stretches && el("p.text.output", stretches.map(([isSame, text]) => (isSame ? text : el(mark, text)))));
  const before = place.a ? board.columns[0].title : change.old_run === board.baseline ? "In the baseline" : "In the run before";
  return el("div.card.change", !place.a && board.columns.length > 1 && el("h3", column.title),
    el("div.halves", side(before, change.old_outcome, change.old, "del"), side(place.a ? column.title : "Now", change.new_outcome, change.new, "ins")),
    !change.new && note("The text is the same."));
}

// Trials that gave the same answer with the same scores are shown once, and failing ones first.
function alike(answers) {
  const groups = new Map();
  for (const answer of [...answers].sort((a, b) => a.trial - b.trial)) {
    const isPartlySeen = answer.cut || !("output" in answer || "error" in answer);
    const key = JSON.stringify(isPartlySeen ? answer : { ...answer, trial: 0, cost: 0, latency: 0 });
    groups.set(key, [...(groups.get(key) ?? []), answer]);
  }
  return [...groups.values()].sort(([a], [b]) => Number(b.outcome === "fail") - Number(a.outcome === "fail"));
}

function caseHistory(runs, id) {
  const systems = [...new Set(runs.flatMap((run) => run.systems.map(({ system }) => system)))];
  const cell = (run, name) => run.systems.filter(({ system }) => system === name).map((each) => outcomeBadge(each));
  return runs.length ? table([["Run", ...systems],
    ...runs.map((run) => [link({ run: run.run, case: id }, moment(run.at)), ...systems.map((name) => cell(run, name))])])
    : note("None of the latest runs had it.");
}
