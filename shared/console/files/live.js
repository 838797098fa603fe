// Keeps fresh whatever the page reads. The page is drawn every second while it is visible, and each read asks the
// server again if its answer is due. So a list that is no longer on the page, or a hidden tab, costs nothing.

import { get } from "./api.js";

export const OFTEN = 2000;
export const SELDOM = 10_000;
export const RARELY = 60_000;

/** Answers are kept for Back, which can restore the scroll only if the page has its height at once. */
const REMEMBERED = 40;
/** A slow server is asked less often: it gets this many times as long to rest as it took. */
const REST = 3;
/** The page is drawn once a second, so an answer that is nearly due counts as due. */
const NEARLY = 500;
const OVERDUE = 4000;

export class Live {
  #answers = new Map();
  #lastShown = new Map();
  #onPage = [];
  #page;

  constructor(token, onAnswer) {
    this.token = token;
    this.onAnswer = onAnswer;
  }

  /** Starts one drawing of the page with this identity. */
  begin(page) {
    if (page !== this.#page) this.#lastShown.clear();
    this.#page = page;
    this.#onPage = [];
  }

  /**
   * Returns `{data, error, at}`, of which an outage leaves all three. `place` names the part of the page. When its path
   * changes, it keeps its old data, with `isPrevious`, until the new has come, so that the page does not jump.
   */
  read(place, path, period) {
    const answer = this.#answers.get(path) ?? { due: 0 };
    this.#answers.delete(path);
    this.#answers.set(path, answer);
    if (this.#answers.size > REMEMBERED) this.#answers.delete(this.#answers.keys().next().value);
    if (performance.now() >= answer.due && !answer.asked && !document.hidden) this.#ask(answer, path, period);

    this.#onPage.push(answer);
    if (!answer.data && !answer.error) return { data: this.#lastShown.get(place), isPrevious: true };
    this.#lastShown.set(place, answer.data);
    return answer;
  }

  /** Of what this drawing has read. */
  get errors() {
    return this.#onPage.map((answer) => answer.error).filter(Boolean);
  }

  get isWaiting() {
    return this.#onPage.some(({ asked }) => asked && performance.now() - asked > OVERDUE);
  }

  async #ask(answer, path, period) {
    const asked = (answer.asked = performance.now());
    try {
      Object.assign(answer, { data: await get(this.token, path), error: null, at: Date.now() });
    } catch (error) {
      // The rest of the page asks at once, so that it too is marked as stale if it is.
      if (error.isOutage && !answer.error) for (const other of this.#onPage) other.due = 0;
      Object.assign(answer, { error }, error.isOutage ? {} : { data: null });
    }
    const rest = Math.min((performance.now() - asked) * (1 + REST), SELDOM);
    const interval = answer.error?.isOutage ? OFTEN : Math.max(period, rest);
    Object.assign(answer, { asked: null, due: asked + interval - NEARLY });
    this.onAnswer();
  }
}
