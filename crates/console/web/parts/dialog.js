// Dialogs, and the two steps of any action that loses something.

import { h, render } from "../dom.js";
import { button, failure, toast } from "./widgets.js";

/**
 * Opens a form over the page. The signal aborts when it is closed.
 * @param {string} title
 * @param {Content} content
 * @param {Content[]} actions They follow the button that closes it.
 */
export function openDialog(title, content, ...actions) {
  const life = new AbortController();
  const dismiss = button("Close", () => dialog.close());
  const form = h(
    "form",
    {},
    h("h2", {}, title),
    h("div", { class: "content" }, content),
    h("div", { class: "actions" }, dismiss, actions),
  );
  form.addEventListener("submit", (event) => event.preventDefault());
  const dialog = h("dialog", { "aria-label": title }, form);
  dialog.onclose = () => {
    life.abort();
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();
  // The browser would choose the content itself, if that is long enough to scroll.
  form.querySelector("input")?.focus();
  return { form, dismiss, signal: life.signal, close: () => dialog.close() };
}

/**
 * @typedef {object} Plan
 * @property {Content} summary What it will do.
 * @property {string} label For the button that does it.
 * @property {boolean} [isHarmless]
 * @property {() => Promise<string>} run Resolves to a sentence about what it has done.
 */

/**
 * An action that is described before it can be taken.
 *
 * Invariant: what is run is the plan that is on the screen. Any change to a field withdraws it, and
 * Enter in a field only ever asks for a new one.
 * @param {object} action
 * @param {string} action.title
 * @param {Content} [action.fields]
 * @param {(signal: AbortSignal) => Promise<Plan>} action.plan
 * @param {() => boolean} [action.isCheap] Whether to make a plan without being asked.
 */
export function openAction({ title, fields, plan, isCheap = () => false }) {
  const inputs = h("fieldset", {}, fields);
  const outcome = h("div", { class: "plan", tabindex: -1, "aria-live": "polite" });
  const review = h("button", { class: "primary" }, "Review");
  const confirm = h("button", { type: "button", hidden: true });
  const { form, dismiss, signal, close } = openDialog(title, [inputs, outcome], review, confirm);
  dismiss.textContent = "Cancel";
  let planning = new AbortController();

  function withdraw() {
    planning.abort();
    planning = new AbortController();
    [review.hidden, confirm.hidden] = [false, true];
    render(outcome);
  }

  async function propose() {
    withdraw();
    const own = AbortSignal.any([signal, planning.signal]);
    render(outcome, h("p", { class: "dim" }, "Working out what this would do…"));
    try {
      const made = await plan(own);
      if (!own.aborted) offer(made);
    } catch (error) {
      if (!own.aborted) render(outcome, failure(error));
    }
  }

  /** @param {Plan} plan */
  function offer({ summary, label, isHarmless, run }) {
    render(outcome, summary);
    if (document.activeElement === review) outcome.focus();
    outcome.scrollIntoView({ block: "nearest" });
    [review.hidden, confirm.hidden] = [true, false];
    [confirm.textContent, confirm.className] = [label, isHarmless ? "primary" : "danger"];
    // The second click of a double click on Review lands here.
    confirm.onclick = (event) => event.detail < 2 && carryOut(run);
  }

  /** @param {Plan["run"]} run */
  async function carryOut(run) {
    outcome.focus();
    inputs.disabled = confirm.disabled = true;
    dismiss.textContent = "Close";
    try {
      toast(await run());
      close();
    } catch (error) {
      if (signal.aborted && error instanceof Error) toast(`${title} failed: ${error.message}`);
      inputs.disabled = confirm.disabled = false;
      withdraw();
      render(outcome, failure(error));
    }
  }

  const begin = () => (isCheap() && form.checkValidity() ? propose() : withdraw());
  form.addEventListener("submit", propose);
  form.addEventListener("input", begin);
  begin();
  return { close };
}
