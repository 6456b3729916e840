// The app: the report's views and its own, over the server's data.
import { queryOf } from "../../report/assets/address.js";
import { caseScreen } from "../../report/assets/case.js";
import { casesScreen } from "../../report/assets/cases.js";
import { el } from "../../report/assets/dom.js";
import { runScreen } from "../../report/assets/run.js";
import { startShell } from "../../report/assets/shell.js";
import { source } from "../../report/assets/source.js";
import { ask } from "./api.js";
import { compareScreen } from "./compare.js";
import { evalScreen, glanceScreen } from "./evals.js";
import { labelScreen } from "./label.js";
import { requestScreen, trafficScreen } from "./traffic.js";

/** The last reply is kept, since it never changes and the next screen mostly needs it again. */
function keepingLast(path) {
  let last = { query: "", reply: Promise.resolve() };
  return (place) => {
    if (last.query !== queryOf(place)) last = { query: queryOf(place), reply: ask(path, place) };
    last.reply.catch(() => (last.query = ""));
    return /** @type {Promise<any>} */ (last.reply);
  };
}

const me = await ask("me").catch(() => null);
const searchIn = keepingLast("search");

/** @type {import("../../report/assets/source.js").Source} */
const fromServer = {
  isApp: true,
  mayLabel: me?.may_label,
  run: (scope) => ask("run", scope),
  trend: (scope, series) => ask("trend", { ...scope, series }),
  board: keepingLast("board"),
  rows: async (scope, indexes) => new Map(await ask("rows", { ...scope, at: indexes.join(",") })),
  search: (scope, q) => searchIn({ ...scope, q }),
  detail: (scope, id) => ask("case", { ...scope, case: id }),
  caseHistory: (name, id) => ask("case-history", { eval: name, case: id }),
  attachment: (sha256) => `api/attachment?sha256=${sha256}`,
  elsewhere: () => ["The command ", el("code", "assay show"), " has the rest."],
};
Object.assign(source, fromServer);

function screenAt(place) {
  if (place.view === "label") return labelScreen(place, me?.name);
  if (place.request) return requestScreen(place);
  if (place.case) return caseScreen(place);
  const named = new Map([["cases", casesScreen], ["compare", compareScreen], ["traffic", trafficScreen]]).get(place.view);
  return (named ?? (place.run ? runScreen : place.eval ? evalScreen : glanceScreen))(place);
}

startShell(screenAt, [{}, "assay"], me && el("span.note", me.name, !me.may_label && " · looking only"));
