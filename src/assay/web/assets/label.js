// Labelling: one answer at a time. A label counts as given only once the server has said that it is stored.
import { buttonLink } from "../../report/assets/address.js";
import { askedView, backgroundView, outputView } from "../../report/assets/answer.js";
import { card, caution, control, counted, el, heading, note, pairs, put } from "../../report/assets/dom.js";
import { isTyping } from "../../report/assets/shell.js";
import { ask } from "./api.js";
import { outbox } from "./saving.js";

// Nobody reads an answer this fast, so a label that comes sooner was meant for the one before.
const READING_MS = 450;
const TYPING_MS = 1000;
const LETTERS = { true: "Y", false: "N", a: "1", b: "2", tie: "3" };
const keyOf = (value) => LETTERS[value] ?? String(value);
const isAnswered = (question) => question.said !== null;
const hasDraft = (question) => question.draft !== undefined;
const isDone = (item) => item.questions.every(isAnswered);

function isInView(node) {
  const { left, top, width, height } = node.getBoundingClientRect();
  return [top + 2, top + height - 2].every((y) => node.contains(document.elementFromPoint(left + width / 2, y)));
}

class Labelling {
  /** One past the last item is the closing screen. */
  index = 0;
  current = 0;
  shownAt = 0;
  typing = 0;
  /** The question that was just answered, which a note that follows is about. */
  answered = null;
  /** Whether to move on once all is saved. */
  isLeaving = false;
  /** @type {{index: number, current: number, said: any}[]} */
  undoable = [];
  /** @type {HTMLElement[]} */
  rows = [];
  body = el("div");
  progress = el("span.note", { role: "status" });
  // Fixed to the window, so that it can't be scrolled out of sight.
  banner = el("div.banner", { role: "alert" });
  // Tells this person's other tabs.
  channel = new BroadcastChannel("assay-labels");

  constructor(place, review, by) {
    this.place = place;
    this.review = review;
    this.by = by;
    this.items = review.items;
    this.channel.onmessage = ({ data }) => data.by === by && this.take(data);
    outbox.onChange = () => this.refresh();
    this.show(this.nextOpen(0));
  }

  get item() {
    return this.items[this.index];
  }

  nextOpen(from) {
    const found = this.items.findIndex((item, index) => index >= from && !isDone(item));
    return found < 0 ? this.items.length : found;
  }

  /** A label that the store has. */
  take({ ref, name, said, note: remark }) {
    const item = this.items.find((each) => each.ref.split("-")[0] === ref.split("-")[0] && (each.ref === ref || !this.place.a));
    const question = item?.questions.find((each) => each.name === name);
    if (question) Object.assign(question, { said, note: remark });
    this.refresh();
  }

  /** What was last chosen, saved or not. */
  chosen(question) {
    const unsaved = outbox.waiting.findLast(({ label }) => label.ref === this.item.ref && label.name === question.name);
    return unsaved ? unsaved.label.said : question.said;
  }

  show(index) {
    this.saveNotes();
    this.answered = null;
    this.index = Math.max(0, Math.min(index, this.items.length));
    this.isLeaving = false;
    this.shownAt = performance.now();
    this.rows = this.item?.questions.map((question, at) => this.questionRow(question, at)) ?? [];
    this.current = Math.max(0, this.item?.questions.findIndex((question) => !isAnswered(question)) ?? 0);
    put(this.body, this.item ? this.itemView() : this.closing());
    scrollTo(0, 0);
    // Answers can look alike, so it must show that this is a new one.
    this.body.animate({ opacity: [0.2, 1] }, READING_MS);
    this.refresh();
  }

  /** A note is stored with its label, so one without a label waits for it. */
  type(question, text) {
    question.draft = text;
    clearTimeout(this.typing);
    this.typing = setTimeout(() => this.saveNotes(), TYPING_MS);
    this.refresh();
  }

  saveNotes() {
    clearTimeout(this.typing);
    this.item?.questions.forEach((question, at) => hasDraft(question) && this.chosen(question) !== null && this.save(at, this.chosen(question)));
  }

  get drafts() {
    return this.items.flatMap(({ questions }) => questions).filter(hasDraft).length;
  }

  move(index) {
    if (!outbox.waiting.length) this.show(index);
  }

  itemView() {
    const { case: asked, answers } = this.item;
    const titles = answers.length > 1 ? ["The first answer", "The second answer"] : ["The answer"];
    const part = (title, content) => [el("h4", title), content];
    const button = (text, onclick, isPossible = true) => el("button", { type: "button", onclick, disabled: !isPossible && "" }, text);
    return el("div.labelling",
      el("div.material", card("What was asked", askedView(asked)),
        el("div.columns", answers.map((answer, at) => el("div.card.answer", el("h3", titles[at]),
          (answer.sources || answer.steps) && note(`Below it: ${[answer.steps && "the conversation", answer.sources && counted(answer.sources.length, "source")].filter(Boolean).join(" and ")}.`),
          outputView(answer), backgroundView(answer, part))))),
      el("aside.card.questions", el("h3", `${answers.length > 1 ? "Pair" : "Answer"} ${this.index + 1} of ${this.items.length}`),
        el("div.rows", this.rows),
        el("p.controls", button("← Back", () => this.move(this.index - 1), this.index > 0), button("Undo", () => this.undo()), button("Next →", () => this.move(this.index + 1))),
        el("p.note.keys", "Keys: those on the buttons answer, W adds a note, ↑ ↓ choose a question, ← → an answer, Space reads on, Backspace undoes.")));
  }

  questionRow(question, at) {
    const remark = control("input.remark", { placeholder: "A note on why (optional)", "aria-label": "Note", maxlength: 2000, value: question.draft ?? question.note,
      oninput: () => this.type(question, remark.value), onchange: () => this.saveNotes() });
    const word = (said) => question.choices.find(([value]) => value === said)?.[1] ?? said;
    // The second click of a double click would land on the next answer.
    const choice = ([value, text]) => el("button.choice", { type: "button", onclick: (event) => event.detail > 1 || this.label(at, value) },
      text, keyOf(value) !== text && el("kbd", { "aria-hidden": "true" }, keyOf(value)));
    return el("div.question", { role: "group", "aria-label": question.text }, el("p.wording", question.text),
      question.earlier && pairs(question.earlier.map(([who, said, why]) => [who, [el("b", word(said)), why && ` ${why}`]])),
      el("p.controls", question.choices.map(choice)), remark);
  }

  closing() {
    const open = this.items.filter((item) => !isDone(item)).length;
    if (!this.items.length) return card("There is nothing to label here.", note(this.place.a ? "The two gave the same answers." : "The judge agrees with people on all the answers that may be shown."));
    return card(open ? "That was the last one." : "All done. Thank you!",
      el("p", open ? `${counted(open, "answer")} still need${open === 1 ? "s" : ""} a label.` : "Your labels are saved, so you can close this tab."),
      el("p.controls", el("button", { onclick: () => this.move(this.items.length - 1) }, "← Look back"),
        open > 0 && el("button.primary", { onclick: () => this.move(this.nextOpen(0)) }, "Go to the open ones"),
        !open && this.review.round > 0 && buttonLink({ ...this.place, count: this.items.length + Math.min(this.review.round, 50) }, "Label more")));
  }

  refresh() {
    const unsaved = outbox.waiting.length;
    if (this.isLeaving && !unsaved) return this.show(this.nextOpen(this.index + 1));
    this.item?.questions.forEach((question, at) => {
      this.rows[at].classList.toggle("current", at === this.current);
      this.rows[at].querySelectorAll(".choice").forEach((button, n) => {
        const [value] = question.choices[n];
        button.setAttribute("aria-pressed", String(question.said === value && this.chosen(question) === value));
        button.classList.toggle("unsaved", question.said !== value && this.chosen(question) === value);
        button.toggleAttribute("disabled", Boolean(outbox.trouble));
      });
    });
    const state = outbox.trouble ? "Not saved" : unsaved ? "Saving…" : this.drafts ? `${counted(this.drafts, "note")} not saved yet` : "All saved";
    this.progress.textContent = `${this.items.filter(isDone).length} of ${this.items.length} done · ${state}`;
    const next = outbox.isRefused ? el("button", { onclick: () => location.reload() }, "Reload") : "Keep this page open. It goes on by itself once the label is saved.";
    put(this.banner, outbox.trouble && [el("b", `Not saved: your last ${unsaved > 1 ? `${unsaved} labels` : "label"}. `), outbox.trouble, " ", next]);
  }

  focusQuestion(at) {
    if (!this.item) return;
    this.answered = null;
    this.current = Math.max(0, Math.min(at, this.rows.length - 1));
    this.rows[this.current].scrollIntoView({ block: "nearest" });
    this.refresh();
  }

  label(at, said) {
    if (outbox.trouble || this.isLeaving || performance.now() - this.shownAt < READING_MS) return;
    const { questions } = this.item;
    const wasDone = questions.every((question) => this.chosen(question) !== null);
    this.undoable.push({ index: this.index, current: at, said: this.chosen(questions[at]) });
    this.save(at, said);
    const open = questions.findIndex((question) => this.chosen(question) === null);
    // A correction stays on screen, so that it can be seen to have worked.
    this.isLeaving = !wasDone && open < 0;
    this.focusQuestion(wasDone ? (at + 1) % questions.length : open < 0 ? at : open);
    this.answered = at;
  }

  save(at, said) {
    const question = this.item.questions[at];
    const label = { by: this.by, ref: this.item.ref, name: question.name, question: question.text, said, note: this.remarkOf(at).value };
    delete question.draft;
    outbox.add(this.place, label, () => {
      this.channel.postMessage(label);
      this.take(label);
    });
    this.refresh();
  }

  remarkOf(at) {
    return /** @type {HTMLInputElement} */ (this.rows[at].querySelector(".remark"));
  }

  undo() {
    const last = !outbox.waiting.length && this.undoable.pop();
    if (!last) return;
    this.show(last.index);
    this.save(last.current, last.said);
    this.focusQuestion(last.current);
  }

  /** A key answers only a question that is on the screen. Otherwise it brings the question there. */
  answerByKey(said) {
    const row = this.rows[this.current];
    if (isInView(row.querySelector(".controls")) && isInView(row.querySelector(".wording"))) this.label(this.current, said);
    else this.focusQuestion(this.current);
  }

  onKey(event) {
    if (isTyping(event)) return ["Enter", "Escape"].includes(event.key) && event.target.blur();
    const choice = this.item?.questions[this.current].choices.find(([value]) => keyOf(value) === event.key.toUpperCase());
    const action = choice ? () => this.answerByKey(choice[0]) : {
      w: () => this.item && this.remarkOf(this.answered ?? this.current).focus(),
      backspace: () => this.undo(),
      arrowleft: () => this.move(this.index - 1),
      arrowright: () => this.move(this.index + 1),
      arrowup: () => this.focusQuestion(this.current - 1),
      arrowdown: () => this.focusQuestion(this.current + 1),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    // A key that is held down must not label answers that nobody has read.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  }
}

export async function labelScreen(place, by) {
  const review = await ask("review", place);
  const labelling = new Labelling(place, review, by);
  const isSecondLook = place.of === "disagreements";
  const title = isSecondLook ? "Where the judge disagrees" : place.a ? "Which answer is better?" : "Label answers";
  // Another browser may have labelled meanwhile.
  const catchUp = () => outbox.waiting.length || ask("review", place).then(({ items }) => outbox.waiting.length
    || items.forEach(({ ref, questions }) => questions.forEach((question) => labelling.take({ ref, ...question }))), () => {});
  const warn = (event) => labelling.drafts && event.preventDefault();
  addEventListener("focus", catchUp);
  addEventListener("beforeunload", warn);
  return {
    title: `${title} · ${review.eval}`,
    trail: [[{ eval: review.eval }, review.eval]],
    onKey: (event) => labelling.onKey(event),
    onLeave() {
      labelling.saveNotes();
      removeEventListener("focus", catchUp);
      removeEventListener("beforeunload", warn);
    },
    content: [
      el("div.spread.wraps", heading(title), labelling.progress),
      isSecondLook && caution("A note helps to improve the judge. If you change a label here, only the half of the labels that is never shown goes on measuring the judge."),
      review.to_confirm > 0 && note(`Your earlier labels are stored. This round is a random sample that checks the judge, and it drew ${counted(review.to_confirm, "answer")} that you have labelled before. Please confirm or change them as they come up.`),
      labelling.body, labelling.banner,
    ],
  };
}
