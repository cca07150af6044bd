// Finds the project's own lines in a script as it ran, which may be compiled, bundled or wrapped.

const { existsSync, readFileSync } = require("fs");
const { SourceMap } = require("module");
const { dirname, resolve } = require("path");
const { fileURLToPath } = require("url");

const ROOT = "/workspace/";
const TOKEN = /[\w$]+|[^\s\w$});,]/g; // a closing bracket belongs to the code before it

const { parse } = JSON;
const known = new Map(); // Jest compiles each module anew for every test file

const pathOf = (url) => (url.startsWith("file:") ? fileURLToPath(url) : url.split("?")[0]);

// A script's path from the project's root, if it is one of the project's own.
function inProject(url) {
  const path = pathOf(url);
  return path.startsWith(ROOT) && !path.includes("/node_modules/") && path.slice(ROOT.length);
}

function read(file) {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return undefined;
  }
}

// Gives a function from a line and column of the script to a file, line and column of the project.
function throughSourceMap(file, link) {
  const inline = /^data:[^,]*base64,/.exec(link);
  const mapFile = inline ? file : resolve(dirname(file), decodeURIComponent(link));
  const json = inline ? Buffer.from(link.slice(inline[0].length), "base64") : read(mapFile);
  const payload = json && parse(json);
  if (!payload?.sources) return undefined; // as for a JSON file that Vite has made a module of
  const map = new SourceMap(payload);
  const paths = new Map();
  return (line, column) => {
    const entry = map.findEntry(line, column);
    const source = entry.originalSource;
    if (entry.generatedLine !== line || !source) return undefined;
    if (!paths.has(source)) {
      const path = resolve(dirname(mapFile), pathOf(payload.sourceRoot || ""), pathOf(source));
      // Some tools name a lone source from the project's root, or by a scheme of their own.
      const fallback = inline && payload.sources.length === 1 ? file : "";
      paths.set(source, inProject(existsSync(path) ? path : fallback));
    }
    const path = paths.get(source);
    return path && { path, line: entry.originalLine + 1, column: entry.originalColumn };
  };
}

// Where the file ends in a script that has the same lines. A wrapper only lengthens the first.
function endOfSameLines(file, text) {
  const own = read(file)?.replace(/^\uFEFF|^#!.*/, "");
  if (own === undefined) return undefined;
  const start = text.indexOf(own);
  if (start >= 0 && !text.slice(0, start).includes("\n")) return start + own.length;
  const stripped = text.lastIndexOf("\n\n//# sourceURL="); // Node puts spaces in place of types
  const count = (code) => code.split("\n").length;
  const isStripped = stripped >= 0 && count(text.slice(0, stripped)) === count(own);
  return isStripped && /\.[cm]?ts$/.test(file) ? stripped : undefined;
}

// `starts` has, for each file and line, the offsets in `text` of the line's first token. It is
// missing if the script cannot be traced back. `origin` gives the file and line of an offset.
function placesIn(url, text) {
  const file = pathOf(url);
  if (known.get(file)?.text === text) return known.get(file);

  const link = [...text.matchAll(/\/\/# sourceMappingURL=(\S+)\s*$/gm)].pop();
  const mapped = link && throughSourceMap(file, link[1]);
  const end = mapped ? link.index : endOfSameLines(file, text);
  if (end === undefined) return { text };
  const path = inProject(file);
  const locate = mapped || ((line, column) => ({ path, line: line + 1, column }));

  const lineStarts = [];
  const starts = new Map();
  let offset = 0;
  for (const code of text.slice(0, end).split("\n")) {
    for (const { index } of code.matchAll(TOKEN)) {
      const place = locate(lineStarts.length, index);
      if (place) addToken(starts, place, offset + index);
      if (!mapped) break;
    }
    lineStarts.push(offset);
    offset += code.length + 1;
  }
  const origin = (at) => {
    let [low, high] = [0, lineStarts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      [low, high] = lineStarts[middle] <= at ? [middle, high] : [low, middle];
    }
    return locate(low, at - lineStarts[low]);
  };
  const isTraced = starts.size || !mapped;
  known.set(file, { text, end, lineStarts, origin, starts: isTraced && starts });
  return known.get(file);
}

function addToken(starts, { path, line, column }, offset) {
  if (!starts.has(path)) starts.set(path, new Map());
  const first = starts.get(path).get(line);
  if (!first || column < first.column) starts.get(path).set(line, { column, offsets: [offset] });
  else if (column === first.column) first.offsets.push(offset);
}

module.exports = { ROOT, inProject, placesIn };
