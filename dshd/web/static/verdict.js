// The daemon's own test runs, and what it concluded from them.

import { badge, fold, h } from "./dom.js";
import { duration, output, sentence, visible } from "./text.js";

const VERDICT_TONES = { verified: "good", failed: "bad", "exit-ok": "plain", untested: "plain" };
const TREES = {
  working: "the files as they are",
  final: "the result",
  restored: "the result, with your own tests put back",
  baseline: "the files before the change",
};
const TEST_GROUPS = {
  broken: "Broken",
  removed: "Removed or skipped",
  edited: "Test files edited",
  flaky: "Flaky",
  stillFailing: "Still failing",
  fixed: "Fixed",
  added: "Added",
};

function toneOf(verdict) {
  return VERDICT_TONES[verdict] ?? "warn";
}

function tally(counts = {}) {
  const some = Object.entries(counts).filter(([, number]) => number);
  return some.map(([status, number]) => `${number.toLocaleString("en")} ${status}`).join(", ");
}

export function verdictBadge(verdict) {
  return badge(verdict.includes("test") ? verdict : `tests: ${verdict}`, toneOf(verdict));
}

export function runStarted({ role, command }) {
  return h("p.dim", `Testing ${TREES[role]}: `, h("code", visible(command)));
}

export function runFinished({ role, cached, run }) {
  const came = run.problem ?? (tally(run.counts) || `exit ${run.exitCode}`);
  const took = cached ? "from an earlier run" : duration(Math.round(run.seconds * 1000));
  const failures = run.cases.filter(({ status }) => status === "failed");
  const failure = ({ id, message = "" }) => h("pre", h("b", visible(id)), visible(`\n${message}`));
  const summary = visible(`Tests of ${TREES[role]}: ${came} (${took})`);
  return fold(summary, () => [failures.map(failure), output(run.output)]);
}

export function verdictCard(judged) {
  const group = ([key, label]) => {
    const { first, count: total } = judged[key];
    const names = () => [
      first.map((name) => h("li", h("code", visible(name)))),
      total > first.length && h("li.dim", `and ${total - first.length} more`),
    ];
    return total && fold(`${label}: ${total}`, () => h("ul", names()), key === "broken");
  };
  return h(
    `.remark.verdict.${toneOf(judged.verdict)}`,
    h("p", verdictBadge(judged.verdict), " ", sentence(judged.why)),
    Object.entries(TEST_GROUPS).map(group),
  );
}
