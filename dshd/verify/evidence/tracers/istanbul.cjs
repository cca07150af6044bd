// Reads nyc's counters, for a file that it has rewritten with no source map, as old versions do.

const { readFileSync } = require("fs");
const { ROOT } = require("./places.cjs");

const BARE_DECLARATION = /^\s*(var|let) [\w$, ]+;?\s*$/; // which has no counter, and does nothing

const reached = (places, counts) =>
  Object.entries(places).flatMap(([id, place]) => (counts[id] ? [place] : []));

// The facts about a file, unless it has no counters, or they are those of its compiled form.
exports.countedByIstanbul = (path) => {
  const file = globalThis.__coverage__?.[ROOT + path];
  if (!file || file.inputSourceMap || !/\.[cm]?js$/.test(path)) return undefined;
  const { statementMap, s, branchMap, b, fnMap, f } = file;
  const branches = Object.keys(b).flatMap((id) => reached(branchMap[id].locations, b[id]));
  const places = [...reached(statementMap, s), ...branches].filter(({ start }) => start.line);
  const lines = readFileSync(ROOT + path, "utf8").split("\n");
  return [
    "loaded",
    ...places.map(({ start }) => `line ${start.line}`),
    ...lines.flatMap((text, index) => (BARE_DECLARATION.test(text) ? [`line ${index + 1}`] : [])),
    ...reached(fnMap, f).map(({ decl, loc }) => `call ${(decl ?? loc).start.line}`),
  ];
};
