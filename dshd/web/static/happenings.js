// What a person is told of the events that are dshd's own doing.

import { fold, h } from "./dom.js";
import { count, pathName, sentence, visible } from "./text.js";
import { verdictCard } from "./verdict.js";

const LISTED = 12;
const OMISSIONS = {
  ignored: "ignored by git",
  secret: "looking like secrets",
  denied: "denied by a read rule",
  "too-large": "too large",
  unreadable: "unreadable",
};

export function remark(tone, text, ...more) {
  return h(`.remark.${tone}`, h("p", sentence(text)), more);
}

/** Each file is a path, or a path with its `status`. */
export function fileList(files) {
  const item = ({ path, status }) =>
    h("li", status && h(`b.${status}`, { title: status }, status[0].toUpperCase()), pathName(path));
  const list = (some) => h("ul.files", some.map((file) => item(file.path ? file : { path: file })));
  const rest = files.slice(LISTED);
  return [list(files.slice(0, LISTED)), rest.length && fold(`${rest.length} more`, () => list(rest))];
}

function leftOut(lead, groups) {
  return groups
    .filter(({ why }) => OMISSIONS[why])
    .map(({ why, paths, count: total }) =>
      fold(`${lead}, as ${OMISSIONS[why]}: ${count(total, "path")}`, () => fileList(paths)),
    );
}

function clashRemark({ path }) {
  return remark("warn", "Your edit clashes with held work.", fileList([path]));
}

const nothing = () => null;

const HAPPENINGS = {
  "session/start": nothing,
  "session/forked": ({ origin, turn }) => remark("plain", `Forked from ${origin} at turn ${turn}.`),
  "inbox/queued": nothing,
  "inbox/claimed": nothing,
  "inbox/dropped": ({ why }) => remark("warn", `Some input was dropped. ${why}`),
  "request/header": nothing,
  "request/start": nothing,
  "step/end": nothing,
  "turn/cancel": ({ callId }) => remark("warn", `Asked to stop ${callId ? "a call" : "the turn"}.`),
  "context/compacted": ({ summary }) =>
    summary === undefined
      ? remark("plain", "Dropped old tool output to make room.")
      : fold("Summarised the conversation to make room", () => h("pre", visible(summary))),
  "plugin/error": ({ plugin, seam, message }) =>
    remark("bad", `The plugin ${plugin} failed at ${seam}: ${message}`),
  "policy/loaded": ({ warnings }) => warnings.map((warning) => remark("warn", warning)),
  "policy/error": ({ message }) => remark("bad", `${message} The last good policy stays in force.`),
  "mcp/unavailable": ({ server, message }) =>
    remark("warn", `Going on without the MCP server \`${server}\`. ${message}`),
  "sandbox/queued": ({ most, ahead }) => {
    const limit = `\`max_sandboxes\` is ${most}, and all are at work`;
    return remark("warn", `Waiting for a sandbox, as number ${ahead + 1} in line: ${limit}.`);
  },
  "sandbox/admitted": () => remark("plain", "A sandbox came free."),
  "environment/setup": ({ command, purpose }) =>
    h("p.dim", `Setting up the ${purpose}: `, h("code", visible(command))),
  "environment/setup-end": ({ exitCode }) =>
    exitCode !== 0 && remark("bad", `The set-up failed with exit code ${exitCode}.`),
  "net/forward": ({ port, hostPort }) =>
    remark("plain", `The sandbox's port ${port} was opened as localhost:${hostPort}.`),
  "net/refused": ({ why, cure, repeat }) => !repeat && remark("warn", `${why} ${cure ?? ""}`),
  "net/closed": ({ error }) => error && remark("warn", error),
  "test/verdict": verdictCard,
  "test/repair": ({ attempt, most }) =>
    remark("warn", `The failures go back to the model, for repair ${attempt} of ${most}.`),
  "workspace/in": (data) => [leftOut("Not copied in", data.leftOut), data.clashes.map(clashRemark)],
  "workspace/snapshot": (data) => data.final && leftOut("Left in the sandbox", data.leftOut),
  "workspace/barred": (data) => leftOut("Left in the sandbox", data.leftOut),
  "workspace/forked": nothing,
  "workspace/loaded": nothing,
  "workspace/opened": nothing,
  "workspace/landing": nothing,
  "workspace/lost": () => remark("warn", "The sandbox was lost, and is rebuilt from a snapshot."),
  "workspace/landed": ({ changes }) =>
    changes.length && remark("good", `Landed ${count(changes.length, "file")}.`, fileList(changes)),
  "workspace/undone": (data) =>
    remark("warn", `Undid a landing of ${count(data.count, "file")}.`, fileList(data.changes)),
  "workspace/reverted": ({ why }) => remark("bad", `A landing failed and was taken back. ${why}`),
  "workspace/held": ({ paths, why }) =>
    paths.length && remark("warn", `Held ${count(paths.length, "file")}. ${why}`, fileList(paths)),
  "workspace/branched": ({ branch }) => remark("good", `Committed held work to \`${branch}\`.`),
};

/** An event of a type that this page does not know is shown as it was logged. */
export function asLogged({ type, data }) {
  return fold(h("code", visible(type)), () => h("pre", visible(JSON.stringify(data, null, 2))));
}

export function happening(event) {
  return Object.hasOwn(HAPPENINGS, event.type)
    ? HAPPENINGS[event.type](event.data)
    : asLogged(event);
}
