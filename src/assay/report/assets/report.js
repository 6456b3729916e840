// The report: the views of one run, over the data that its file holds.
import { caseScreen } from "./case.js";
import { casesScreen } from "./cases.js";
import { el, present } from "./dom.js";
import { runScreen } from "./run.js";
import { startShell } from "./shell.js";
import { source } from "./source.js";

const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const details = new Map(data.details);
const searchable = new Map();

function textOf(id) {
  if (!searchable.has(id)) {
    const { case: asked, answers = [] } = details.get(id) ?? {};
    const texts = [id, asked?.input.map(({ text }) => text), asked?.fields.map((field) => field[0] === "expected" && field[1]),
      answers.map(({ output, error }) => [output, error])];
    searchable.set(id, present(texts).join("\n").toLowerCase());
  }
  return searchable.get(id);
}

function showCommand(id) {
  const quoted = id == null || /^[\w.:/-]+$/.test(id) ? id : `'${id.replaceAll("'", "'\"'\"'")}'`;
  const words = ["assay show", data.run.run_id.slice(0, 8) + data.store_option, id?.startsWith("-") && "--", quoted];
  return ["To see the rest: ", el("code.command", present(words).join(" "))];
}

const fileRows = new Map(data.rows);

/** @type {import("./source.js").Source} */
const fromFile = {
  isApp: false,
  mayLabel: false,
  run: async () => data.run,
  trend: async (_, series) => data.trends[series],
  board: async () => ({ ...data.board, detailed: details.size }),
  rows: async () => fileRows,
  search: async (_, text) => data.board.ids.filter((id) => textOf(id).includes(text.toLowerCase())),
  detail: async (_, id) => details.get(id),
  caseHistory: async () => [],
  attachment: (sha256) => data.attachments[sha256],
  elsewhere: showCommand,
};
Object.assign(source, fromFile);

startShell((place) => (place.case ? caseScreen : place.view === "cases" ? casesScreen : runScreen)(place), [{}, data.run.eval]);
