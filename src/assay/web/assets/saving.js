// Getting labels to the store: one at a time and in order, so that the last word on a question is the one that stands.
import { Refusal, ask } from "./api.js";

const RETRY_MS = 1500;

export class Outbox {
  /** @type {{place: object, label: any, onSaved: () => void}[]} */
  waiting = [];
  /** Why the first of them is not saved. */
  trouble = "";
  /** Whether the server has refused it for good. */
  isRefused = false;
  onChange = () => {};
  #isSending = false;

  add(place, label, onSaved) {
    this.waiting.push({ place, label, onSaved });
    if (!this.#isSending) this.#send();
  }

  async #send() {
    this.#isSending = true;
    while (this.waiting.length) {
      const { place, label, onSaved } = this.waiting[0];
      try {
        await ask("labels", place, label);
        this.trouble = "";
        this.waiting.shift();
        onSaved();
      } catch (error) {
        this.trouble = error instanceof Error ? error.message : String(error);
        this.isRefused = error instanceof Refusal && !error.mayPass;
      }
      this.onChange();
      if (this.isRefused) return;
      if (this.trouble) await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
    this.#isSending = false;
  }
}

// It outlives the labelling screen, so that leaving that loses nothing.
export const outbox = new Outbox();
addEventListener("beforeunload", (event) => outbox.waiting.length && !outbox.isRefused && event.preventDefault());
