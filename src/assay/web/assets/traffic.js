// Logged requests: a list of them, and one with the way to make it a case.
import { buttonLink, go, link } from "../../report/assets/address.js";
import { answerCard, askedView } from "../../report/assets/answer.js";
import { HIDDEN } from "../../report/assets/cases.js";
import { badge, card, caution, chooser, control, el, heading, moment, note, pairs, present, put, section, table } from "../../report/assets/dom.js";
import { source } from "../../report/assets/source.js";
import { ask } from "./api.js";
import { pagerLinks } from "./evals.js";

const FEEDBACK_WORDS = { correction: "Corrected", override: "Overridden", escalation: "Escalated" };
const REQUEST_KINDS = { all: "All requests", failed: "Failed", crossed: "Crossed a boundary", errors: "Errors", feedback: "With any feedback", ...FEEDBACK_WORDS };

export async function trafficScreen(place) {
  const [{ requests, total, page_size: size }, days] = await Promise.all([ask("requests", place), ask("days", { eval: place.eval })]);
  const change = (key) => (value) => go({ ...place, [key]: value, page: null });
  const row = (request) => [
    [link({ ...place, request: request.request_key, batch: request.batch_id }, el("span.figure", moment(request.at))), note(request.request_id)],
    [request.crossed ? badge("fail", "boundary") : badge(request.status === "error" ? "error" : request.failed ? "fail" : request.outcome ?? "not judged"),
      note(Object.keys(FEEDBACK_WORDS).filter((kind) => request[kind]).map((kind) => FEEDBACK_WORDS[kind]).join(", "))],
    request.input == null ? note(HIDDEN) : [el("p", request.input), note(request.output)],
  ];
  return {
    title: `Real requests · ${place.eval}`,
    trail: [[{ eval: place.eval }, place.eval]],
    content: [
      el("div.spread.wraps", heading("Real requests"), source.mayLabel && buttonLink({ view: "label", eval: place.eval, of: "logs" }, "Label real answers")),
      card(null,
        el("div.controls", chooser("Show", Object.entries(REQUEST_KINDS), place.show ?? "all", change("show")),
          chooser("Day (UTC)", [["", "Any day"], ...days.map(({ day }) => [day, day]).reverse()], place.day ?? "", change("day"))),
        pagerLinks(place, total, size),
        total > 0 && el("div.grid", table([["When", "Result", "Request and answer"], ...requests.map(row)], "stacks"))),
    ],
  };
}

export async function requestScreen(place) {
  const { request, batch, ...list } = place;
  const which = { eval: place.eval, request, batch };
  const found = await ask("request", which);
  const said = ({ kind, correction, comment, at }) => [`${FEEDBACK_WORDS[kind]}, ${moment(at)}`, present([correction, comment]).join("\n")];
  return {
    title: `Request · ${place.eval}`,
    trail: [[{ eval: place.eval }, place.eval], [{ ...list, view: "traffic" }, "Real requests"]],
    content: [
      heading(found.request_id ? `Request ${found.request_id}` : "A request"), note(`${moment(found.at)} · ${found.place}`),
      card("What was asked", askedView(found.case)), answerCard([found.answer]),
      found.feedback.length > 0 && card("Feedback", pairs(found.feedback.map(said))),
      source.mayLabel && section("promote", "Make it a test case", found.can_promote ? caseForm(found, which)
        : card(null, note("This needs the eval’s file. Ask whoever runs the app to start it as: assay ui EVAL_FILE"))),
    ],
  };
}

function caseForm({ feedback, lacking }, which) {
  const variables = lacking.map((name) => [name, control("input", { required: "" })]);
  const expected = control("textarea", { rows: 3 }, feedback.findLast(({ correction }) => correction)?.correction);
  const [criterion, tags, result] = [control("input"), control("input"), el("div", { role: "status" })];
  const submit = control("button.primary", "Add to the cases");
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const named = tags.value.split(",").map((tag) => tag.trim()).filter(Boolean);
      const made = await ask("cases", which, { expected: expected.value, criterion: criterion.value, tags: named,
        variables: Object.fromEntries(variables.map(([name, input]) => [name, input.value])) });
      put(result, el("p", badge("pass", "Added"), ` It is the case ${made.case_id} in ${made.file}, and counts from the next run.`));
    } catch (error) {
      submit.disabled = false;
      put(result, caution(`Not added. ${error instanceof Error ? error.message : error}`));
    }
  };
  const field = (text, input) => el("label.field", el("span", text), input);
  return el("form.card.form", { onsubmit }, field("The right answer", expected),
    variables.map(([name, input]) => field(`${name}, which every case has`, input)),
    field("A yes/no question for the judge, where yes is good (optional)", criterion), field("Tags, between commas (optional)", tags),
    el("p", submit), result);
}
