// Draws a run of events, which may begin and end at any step.

import { askSubject, rulingLine } from "./asks.js";
import { CallCard } from "./calls.js";
import { badge, fill, fold, h } from "./dom.js";
import { asLogged, happening, remark } from "./happenings.js";
import { count, duration, pictures, prose, sentence, visible } from "./text.js";
import { runFinished, runStarted } from "./verdict.js";

const REASON_TONES = { error: "bad", interrupted: "bad", completed: "plain" };
const CLOSINGS = {
  approved: "Approved",
  denied: "Denied",
  unattended: "Denied, since nobody was there to answer",
  timeout: "Denied, since nobody answered in time",
  cancelled: "Cancelled before an answer",
  restart: "The daemon stopped before an answer",
};

/** `completed` is not "the tests pass", so it is never green. */
export function reasonBadge(reason) {
  return badge(reason, REASON_TONES[reason] ?? "warn");
}

export class Timeline {
  element = h(".timeline");
  #actions;
  #step = null; // the element of the open step
  #reply = null; // the reply that is arriving
  #row = null; // the calls that began before those in it had ended
  #calls = new Map(); // without a result yet, by id
  #asks = new Map();
  #testRuns = new Map(); // without a result yet, by role
  #reached = new Set(); // the hosts that the open step has been seen to reach
  #turn = null; // what is counted of a turn whose start is in this run

  /** `actions` has `stopCall(id)` and `linkTo(session)` if the timeline is live. */
  constructor(actions = {}) {
    this.#actions = actions;
  }

  add(event) {
    const draw = this.#drawers.get(event.type);
    try {
      if (draw) draw(event.data, event);
      else this.#put(happening(event));
    } catch (error) {
      console.error(error); // one odd event must not hide those after it
      this.#put(asLogged(event));
    }
  }

  preview(callId, text) {
    this.#calls.get(callId)?.preview(text);
  }

  #drawers = new Map(
    Object.entries({
      "turn/start": (data, event) => this.#startTurn(data, event.time),
      "turn/end": (data, event) => this.#endTurn(data, event.time),
      "step/start": (data) => this.#startStep(data),
      "step/end": () => (this.#step = this.#reply = null),
      "user/message": (data) => this.#putInput(data),
      "assistant/chunk": ({ chunks }) => this.#stream(chunks),
      "assistant/message": (data) => this.#putReply(data),
      "request/error": (data) => this.#putFailure(data),
      "tool/call": (data) => this.#startCall(data),
      "tool/result": (data) => this.#endCall(data),
      "task/started": (data) => this.#putSubtask(data),
      "task/ended": (data) => this.#countSubtask(data),
      "policy/decision": (data) => this.#putDecision(data),
      "approval/asked": (data) => this.#ask(data),
      "approval/decided": (data) => this.#closeAsk(data),
      "net/connect": (data) => this.#putConnection(data),
      "test/started": (data) => this.#startTests(data),
      "test/finished": (data) => this.#endTests(data),
    }),
  );

  #put(...content) {
    const entry = h(".entry", content);
    if (entry.hasChildNodes()) (this.#step ?? this.element).append(entry);
    return entry;
  }

  #putAtCall(callId, element) {
    if (this.#calls.has(callId)) this.#calls.get(callId).note(element);
    else this.#put(element);
  }

  #startTurn({ turn }, time) {
    const when = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    this.#turn = { time, steps: 0, tokens: 0 };
    this.element.append(h("h2.turn", `Turn ${turn}`, h("span.dim", when)));
  }

  #countSubtask({ steps, usage }) {
    if (!this.#turn) return;
    this.#turn.steps += steps;
    this.#turn.tokens += usage.inputTokens + usage.outputTokens;
  }

  #endTurn({ turn, reason }, time) {
    const { time: began, steps, tokens } = this.#turn ?? {};
    const facts = [
      steps && count(steps, "step"),
      tokens && count(tokens, "token"),
      began && duration(time - began),
    ];
    for (const card of this.#calls.values()) card.abandoned();
    this.#step = this.#turn = this.#row = null;
    this.element.append(
      h(
        "footer.ending",
        h("b", `Turn ${turn}`),
        reasonBadge(reason.kind),
        h("span.dim", facts.filter(Boolean).join(" · ")),
        reason.message && h("p", sentence(reason.message)),
      ),
    );
  }

  #startStep({ turn, step, aside }) {
    const number = h("span.number", { title: `Turn ${turn}, step ${step}` }, `${step}`);
    this.#step = h(aside ? "section.step.aside" : "section.step", number);
    this.#row = null;
    this.#reached.clear();
    this.element.append(this.#step);
    if (this.#turn) this.#turn.steps += 1;
  }

  #putInput({ text, images, origin }) {
    if (origin === "user") this.#put(h(".input", h("p", visible(text.trim())), pictures(images)));
    else this.#put(fold("Note from dshd to the model", () => h("pre", visible(text))));
  }

  #openReply() {
    if (!this.#reply) {
      const thought = h("pre");
      const thinking = h("details", { hidden: true }, h("summary", "Reasoning"), thought);
      const text = h(".prose.arriving");
      this.#reply = { thinking, thought, text, entry: this.#put(thinking, text) };
    }
    return this.#reply;
  }

  #stream(chunks) {
    const { thinking, thought, text } = this.#openReply();
    for (const chunk of chunks) {
      if (chunk.kind === "text") text.append(h("span", visible(chunk.text)));
      if (chunk.kind === "reasoning") {
        thinking.hidden = false;
        thought.append(h("span", visible(chunk.text)));
      }
    }
  }

  #putReply({ text, reasoning, usage, interrupted }) {
    const reply = this.#openReply();
    this.#reply = null;
    reply.thinking.hidden = !reasoning;
    reply.text.className = "prose";
    fill(reply.thought, visible(reasoning));
    fill(reply.text, prose(text), interrupted && h("p.dim", "The reply was cut short."));
    if (!reasoning && !reply.text.hasChildNodes()) reply.entry.remove();
    if (this.#turn && usage) this.#turn.tokens += usage.inputTokens + usage.outputTokens;
  }

  #putFailure({ message, retryIn }) {
    this.#reply?.entry.remove();
    this.#reply = null;
    if (retryIn === undefined) this.#put(remark("bad", message));
    else this.#put(remark("warn", `${message} Trying again in ${retryIn.toFixed(1)} s.`));
  }

  #startCall(call) {
    const { stopCall } = this.#actions;
    const card = new CallCard(call, stopCall && (() => stopCall(call.callId)));
    if (!this.#row || !this.#calls.size) this.#put((this.#row = h(".calls")));
    this.#row.append(card.element);
    this.#calls.set(call.callId, card);
  }

  #endCall(result) {
    const { callId } = result;
    if (!this.#calls.has(callId)) this.#startCall({ callId, name: "result", arguments: "{}" });
    this.#calls.get(callId).finish(result);
    this.#calls.delete(callId);
  }

  #putSubtask({ callId, child }) {
    const href = this.#actions.linkTo?.(child);
    this.#putAtCall(callId, h("p.dim", "Subtask ", href ? h("a", { href }, child) : child));
  }

  #putDecision({ callId, verdict, rulings }) {
    if (verdict !== "deny") return;
    const denials = rulings.filter((ruling) => ruling.verdict === "deny");
    this.#putAtCall(callId, h("div", denials.map(rulingLine)));
  }

  #putConnection({ host, port }) {
    const address = `${host}:${port}`;
    if (!this.#reached.has(address)) this.#put(remark("plain", `Connecting to \`${address}\`.`));
    this.#reached.add(address);
  }

  #startTests(run) {
    this.#testRuns.set(run.role, this.#put(runStarted(run)));
  }

  #endTests(run) {
    this.#testRuns.get(run.role)?.remove();
    this.#testRuns.delete(run.role);
    this.#put(runFinished(run));
  }

  #ask(ask) {
    const answer = h("span.answer.warn", "Not answered yet");
    this.#asks.set(ask.id, { ask, answer });
    this.#calls.get(ask.callId)?.waiting();
    this.#putAtCall(ask.callId, fold([sentence(ask.title), " ", answer], () => askSubject(ask)));
  }

  #closeAsk({ id, closing, scope, why }) {
    const { ask, answer = h("span.answer") } = this.#asks.get(id) ?? {};
    const answered = ask?.kind === "question" && closing === "approved";
    const said = answered ? "Answered" : CLOSINGS[closing];
    answer.className = closing === "approved" ? "answer good" : "answer warn";
    fill(answer, said, scope !== "once" && ` for the ${scope}`, why && visible(`: ${why}`));
    if (ask) this.#calls.get(ask.callId)?.running();
    else this.#put(answer);
    this.#asks.delete(id);
  }
}
