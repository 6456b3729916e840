// Any two runs or systems side by side.
import { buttonLink, go, link, remember } from "../../report/assets/address.js";
import { caseLink, inputAndWhy } from "../../report/assets/cases.js";
import { comparisonBadge, comparisonView } from "../../report/assets/comparison.js";
import { card, caution, chooser, el, heading, later, moment, note, section } from "../../report/assets/dom.js";
import { casesAt, casesLink } from "../../report/assets/filters.js";
import { source } from "../../report/assets/source.js";
import { ask } from "./api.js";

const MOST_MOVED = 5;
const VERDICT_SENTENCES = { worse: "B is worse than A.", better: "B is better than A.", inconclusive: "These cases can’t show that either is better." };
const sideOf = (text) => ({ run: text.split(":")[0], system: text.slice(text.indexOf(":") + 1) });

export async function compareScreen(place) {
  const runs = await ask("runs", { eval: place.eval });
  if (!runs.length) throw new Error("This eval has no runs to compare.");
  const [latest, earlier] = runs.filter((run) => run.is_full).concat(runs);
  const named = (run, wanted) => `${run.run_id}:${run.systems.includes(wanted) ? wanted : run.systems[0]}`;
  const settled = (text, otherwise) => {
    const run = text && runs.find(({ run_id: id }) => id === sideOf(text).run);
    return run ? named(run, sideOf(text).system) : text || otherwise;
  };
  const scope = latest.systems.length > 1
    ? { a: settled(place.a, named(latest)), b: settled(place.b, named(latest, latest.systems[1])) }
    : { a: settled(place.a, named(earlier)), b: settled(place.b, named(latest)) };
  remember(place = { ...place, ...scope });
  const [{ comparison, refusal }, board] = await Promise.all([ask("comparison", scope), source.board(scope)]);
  const side = (key) => {
    const { run, system } = sideOf(place[key]);
    const systems = runs.find(({ run_id: id }) => id === run)?.systems ?? [system];
    const options = runs.map(({ run_id: id, at, rate }) => [id, `${moment(at)} · ${rate} · ${id.slice(0, 6)}`]);
    return el("div.controls",
      chooser(`Run ${key.toUpperCase()}`, options, run, (id) => go({ ...place, [key]: `${id}:${system}` })),
      systems.length > 1 && chooser(`System ${key.toUpperCase()}`, systems.map((name) => [name, name]), system, (name) => go({ ...place, [key]: `${run}:${name}` })),
      link({ run }, "Open"));
  };
  const ofB = { ...scope, system: board.columns[1].title };
  const moved = (show, title) => {
    const some = casesAt(board, { ...ofB, show }).slice(0, MOST_MOVED);
    return some.length > 0 && card(title, later(source.rows(scope, some), (rows) => el("ul.worst", some.map((index) =>
      el("li", caseLink({ ...scope, show }, board.ids[index]), el("div", inputAndWhy(board, ofB, index, rows.get(board.ids[index]))))))),
    note(casesLink(board, { ...scope, show }, (text) => `See all: ${text}`)));
  };
  return {
    title: `Comparison · ${place.eval}`,
    trail: [[{ eval: place.eval }, place.eval]],
    content: [
      heading(comparison ? VERDICT_SENTENCES[comparison.verdict] : "These two have no figures to compare."),
      card(null, el("div.halves", side("a"), side("b"))),
      refusal && caution(refusal),
      comparison && card(comparisonBadge(comparison), comparisonView(comparison, board, ofB, ["A", "B"])),
      el("p.controls.actions", buttonLink({ ...scope, view: "cases" }, "All cases, side by side"),
        source.mayLabel && buttonLink({ ...scope, view: "label" }, "Say which answers are better")),
      section("moved", "Cases that moved", moved("broke", "Worse in B"), moved("fixed", "Better in B")),
    ],
  };
}
