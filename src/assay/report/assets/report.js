// The page: the run as a whole, or the one case that the address names.
const sections = present([
  failures(), comparisons(), findings(), scores(), historySection(), gridSection(),
  section("about", "About this run", card(null, pairs(data.about.filter(([, value]) => value)))),
]);
const wholeRun = el("main", opening(), sections);
const oneCase = el("main.case", { hidden: "" });
const jump = ({ id }) => el("a", { href: `#${id}` }, id[0].toUpperCase() + id.slice(1));
document.body.append(el("nav", el("div", el("a.title", { href: "#top" }, data.eval), sections.map(jump))), wholeRun, oneCase);

let leftAt = null;

function route() {
  const id = new URLSearchParams(location.hash.slice(1)).get("case");
  const wasOnCase = !oneCase.hidden;
  if (id != null && !wasOnCase) leftAt = { scroll: scrollY, focus: document.activeElement, hash: lastHash };
  [wholeRun.hidden, oneCase.hidden] = [id != null, id == null];
  if (id != null) {
    oneCase.replaceChildren(...present(caseView(id)));
    oneCase.querySelector("h1").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (wasOnCase && (location.hash === leftAt.hash || (location.hash === "#cases" && gridHolder.contains(leftAt.focus)))) {
    leftAt.focus.focus({ preventScroll: true });
    scrollTo(0, leftAt.scroll);
  } else {
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
  }
  lastHash = location.hash;
}

let lastHash = null;
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  const link = { ArrowLeft: "[rel=prev]", ArrowRight: "[rel=next]", Escape: "a" }[event.key];
  const isPlain = !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey);
  if (link && isPlain && !oneCase.hidden) oneCase.querySelector(link)?.click();
});
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));
route();
