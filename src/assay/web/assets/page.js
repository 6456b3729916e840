"use strict";

const HEADINGS = {
  input: "What was asked",
  goal: "What the user wanted",
  attachments: "What came with it",
  reference: "A known good answer",
  sources: "Sources that the system had",
  conversation: "The conversation",
  tool_calls: "What the system did",
  end_state: "How things stood afterwards",
};
const RETRY_MS = 2000;

const $ = (id) => document.getElementById(id);
const copyOf = (id) => $(id).content.firstElementChild.cloneNode(true);
const isOpen = (question) => question.verdict === null;
const isDone = (answer) => !answer.questions.some(isOpen);

let answers = [];
// One past the last answer is the closing screen.
let place = 0;
let current = 0;
const unsaved = [];
const undoable = [];

function show(to) {
  place = Math.max(0, Math.min(to, answers.length));
  const answer = answers[place];
  $("labelling").hidden = !answer;
  $("finish").hidden = Boolean(answer);
  if (answer) {
    const { answer: text, ...given } = answer.material;
    $("place").textContent = `Answer ${place + 1} of ${answers.length}`;
    $("answer").textContent = text;
    $("given").replaceChildren(...Object.entries(given).map(block));
    $("given").querySelector(".attachments .text")?.replaceChildren(...answer.attachments.map(attachmentLink));
    $("questions").replaceChildren(...answer.questions.map(questionRow));
    $("answer").scrollTop = $("given").scrollTop = 0;
    window.scrollTo(0, 0);
    markMore();
    // Answers can look alike, so it must show that this is a new one.
    $("labelling").animate({ opacity: [0.3, 1] }, 180);
    current = Math.max(0, answer.questions.findIndex(isOpen));
  }
  refresh();
}

function markMore() {
  const { scrollHeight, scrollTop, clientHeight } = $("answer");
  $("more").hidden = scrollHeight - scrollTop - clientHeight < 20;
}

function readOn() {
  $("answer").scrollBy({ top: $("answer").clientHeight * 0.75, behavior: "smooth" });
}

function block([tag, text]) {
  const section = copyOf("block");
  section.className = tag;
  section.querySelector("h2").textContent = HEADINGS[tag] ?? tag.replaceAll("_", " ");
  section.querySelector(".text").textContent = text;
  return section;
}

function attachmentLink({ name, media_type: type, sha256 }) {
  const href = `attachments/${sha256}`;
  const link = Object.assign(document.createElement("a"), { href, target: "_blank", rel: "noopener" });
  if (type.startsWith("image/")) link.append(Object.assign(new Image(), { src: href, alt: name }));
  link.append(`Open ${name}`);
  return link;
}

function questionRow(question, index) {
  const row = copyOf("question");
  row.setAttribute("aria-label", question.text);
  row.querySelector("p").textContent = question.text;
  row.querySelector(".choices").append(...choicesOf(question).map((choice) => choiceButton(choice, index)));
  const note = row.querySelector(".note");
  const answer = answers[place];
  note.value = question.note;
  note.oninput = () => (question.note = note.value);
  note.onchange = () => isOpen(question) || save(answer, index, question.verdict);
  return row;
}

function choicesOf({ grades }) {
  return grades ?? [true, false];
}

function choiceButton(choice, index) {
  const button = document.createElement("button");
  button.type = "button";
  button.className = { true: "yes", false: "no" }[choice] ?? "grade";
  button.textContent = { true: "Yes ", false: "No " }[choice] ?? choice;
  if (typeof choice === "boolean") button.append(Object.assign(document.createElement("kbd"), { textContent: choice ? "Y" : "N" }));
  button.onclick = () => label(index, choice);
  return button;
}

function refresh() {
  const answer = answers[place];
  const open = answers.filter((each) => !isDone(each)).length;
  answer?.questions.forEach((question, index) => {
    const row = $("questions").children[index];
    row.classList.toggle("current", index === current);
    choicesOf(question).forEach((choice, n) =>
      row.querySelector(".choices").children[n].setAttribute("aria-pressed", question.verdict === choice),
    );
  });
  answers.forEach((each, index) => {
    $("steps").children[index].classList.toggle("done", isDone(each));
    $("steps").children[index].setAttribute("aria-current", index === place);
  });
  $("count").textContent = `${answers.length - open} of ${answers.length} done`;
  $("saved").textContent = unsaved.length ? "Saving…" : "All saved";
  $("back").disabled = place === 0;
  $("forward").disabled = !answer;
  $("forward-word").textContent = answer && !isDone(answer) ? "Skip" : "Next";
  $("thanks").textContent = open ? "That was the last one." : "All done. Thank you!";
  $("remaining").textContent = open
    ? `${open} ${open === 1 ? "answer is" : "answers are"} still open.`
    : unsaved.length
      ? "Saving your last labels…"
      : "Your labels are saved, so you can close this tab.";
  $("to-skipped").hidden = !open;
}

function focusQuestion(index) {
  if (!answers[place]) return;
  current = Math.max(0, Math.min(index, answers[place].questions.length - 1));
  $("questions").children[current].scrollIntoView({ block: "nearest" });
  refresh();
}

function label(index, verdict) {
  const answer = answers[place];
  if (!answer || !choicesOf(answer.questions[index]).includes(verdict)) return;
  const wasDone = isDone(answer);
  undoable.push({ place, index, verdict: answer.questions[index].verdict });
  save(answer, index, verdict);
  // A correction stays on screen, so that it can be seen to have worked.
  if (wasDone) focusQuestion(index);
  else if (!isDone(answer)) focusQuestion(answer.questions.findIndex(isOpen));
  else show(nextOpen(place + 1));
}

function nextOpen(from) {
  const found = answers.findIndex((answer, index) => index >= from && !isDone(answer));
  return found < 0 ? answers.length : found;
}

function undo() {
  const last = undoable.pop();
  if (!last) return;
  save(answers[last.place], last.index, last.verdict);
  show(last.place);
  focusQuestion(last.index);
}

function save(answer, index, verdict) {
  const question = answer.questions[index];
  question.verdict = verdict;
  if (unsaved.push({ key: answer.key, criterion: question.name, verdict, note: question.note }) === 1) send();
}

// One at a time and in order, so that the last word on a question is the one that stands.
async function send() {
  while (unsaved.length) {
    const trouble = await fetch("labels", { method: "POST", body: JSON.stringify(unsaved[0]) }).then(
      (response) => (response.ok ? null : response.text()),
      () => "The review program has stopped. Start it again, and open the new address.",
    );
    complain(trouble === null ? null : `Not saved: your last ${unsaved.length === 1 ? "label" : `${unsaved.length} labels`}. ${trouble}`);
    if (trouble === null) unsaved.shift();
    else await new Promise((resume) => setTimeout(resume, RETRY_MS));
    refresh();
  }
}

function complain(message) {
  $("trouble").hidden = message === null;
  $("trouble").textContent = message;
}

const KEYS = {
  y: () => label(current, true),
  n: () => label(current, false),
  ...Object.fromEntries([..."0123456789"].map((digit) => [digit, () => label(current, Number(digit))])),
  w: () => answers[place] && $("questions").children[current].querySelector(".note").focus(),
  " ": readOn,
  backspace: undo,
  arrowleft: () => show(place - 1),
  arrowright: () => show(place + 1),
  arrowup: () => focusQuestion(current - 1),
  arrowdown: () => focusQuestion(current + 1),
};

function onKey(event) {
  if (event.target.matches(".note")) {
    if (event.key === "Enter" || event.key === "Escape") event.target.blur();
    return;
  }
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down must not label answers that nobody has read.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
}

function step(_, index) {
  const button = document.createElement("button");
  button.title = `Answer ${index + 1}`;
  button.tabIndex = -1;
  button.onclick = () => show(index);
  return button;
}

async function start() {
  const review = await (await fetch("answers")).json();
  answers = review.answers;
  document.title = $("title").textContent = `Review: ${review.eval}`;
  $("by").textContent = `labelling as ${review.by}`;
  $("steps").classList.toggle("few", answers.length <= 100);
  $("steps").replaceChildren(...answers.map(step));
  $("back").onclick = KEYS.arrowleft;
  $("forward").onclick = KEYS.arrowright;
  $("to-skipped").onclick = () => show(nextOpen(0));
  $("more").onclick = readOn;
  $("answer").onscroll = window.onresize = markMore;
  document.addEventListener("keydown", onKey);
  window.addEventListener("beforeunload", (event) => unsaved.length && event.preventDefault());
  show(nextOpen(0));
}

start().catch(() => complain("The answers could not be loaded. Start the review again, and open the new address."));
