// Records which of the project's lines run, and which parts of the test runner it replaces.
//
// It is loaded into every Node.js process and thread of a test run, and reads V8's own counters, so
// no code is rewritten. The records are described in tracing.py.

const { appendFileSync, mkdirSync, readFileSync, readdirSync, rmSync } = require("fs");
const { dirname, join } = require("path");
const { isMainThread, threadId, MessagePort } = require("worker_threads");
const { countedByIstanbul } = require("./istanbul.cjs");
const { inProject, placesIn } = require("./places.cjs");

const RECORDS = join(__dirname, "records");
const ASSERTIONS =
  /node_modules\/(chai|should|expect(\.js)?|unexpected|mocha|ava|tape?|[\w-]*(assert|equal)s?)\//;
const RUNNER_GLOBALS = /^(expect|assert|it|test|describe)$|jest-matchers|expect-global/;

const { parse } = JSON;
const recorded = new Map(); // each file's facts
const sources = new Map(); // by script id
const theirFolder = process.env.NODE_V8_COVERAGE; // c8 and Node's own coverage set it
let session, post;
let shared = false; // whether the project's own coverage reads the counters, which resets them

function append(name, facts) {
  mkdirSync(dirname(join(RECORDS, name)), { recursive: true });
  appendFileSync(join(RECORDS, name), facts.join("\n") + "\n");
}

function record(path, facts) {
  if (!recorded.has(path)) {
    const earlier = attempt(() => readFileSync(join(RECORDS, "files", path), "utf8")) || "";
    recorded.set(path, new Set(earlier.split("\n")));
  }
  const known = recorded.get(path);
  const fresh = facts.filter((fact) => !known.has(fact) && known.add(fact));
  if (fresh.length) append(join("files", path), fresh);
}

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

// A failure here must not fail a test. It leaves a gap, so that no line is said not to have run.
function measure(action) {
  if (!attempt(() => action() || true)) attempt(() => append("gaps/failure", ["javascript"]));
}

function ask(method, parameters) {
  let answer;
  post.call(session, method, parameters, (_, result) => (answer = result));
  return answer;
}

function placesOf({ scriptId, url }) {
  if (!sources.size) {
    // The debugger has the code as it ran. It stays on, since turning it off drops the counters.
    ask("Debugger.enable");
    ask("Debugger.setSkipAllPauses", { skip: true });
  }
  if (!sources.has(scriptId)) {
    const text = ask("Debugger.getScriptSource", { scriptId })?.scriptSource ?? "";
    sources.set(scriptId, placesIn(url, text));
  }
  return sources.get(scriptId);
}

function recordScript(script) {
  const { text, end, starts, origin } = placesOf(script);
  const own = inProject(script.url);
  record(own, starts ? ["loaded"] : countedByIstanbul(own) || ["unmapped"]);
  if (!starts) return;
  const ran = new Uint8Array(text.length);
  for (const { ranges } of script.functions) {
    // Outer ranges come first, and the first of a function's is all of it.
    for (const range of ranges) ran.fill(range.count ? 1 : 0, range.startOffset, range.endOffset);
    const [{ count, startOffset, endOffset }] = ranges;
    const isWrapper = endOffset > end || endOffset - startOffset === text.length;
    const place = count && !isWrapper && origin(startOffset);
    if (place) record(place.path, [`call ${place.line}`]);
  }
  for (const [path, lines] of starts) {
    const hit = [...lines].filter(([, { offsets }]) => offsets.some((offset) => ran[offset]));
    record(path, ["loaded", ...hit.map(([line]) => `line ${line}`)]);
  }
}

function recordAll({ result }) {
  result.filter((script) => inProject(script.url)).forEach(recordScript);
}

function takeCounters() {
  if (!theirFolder) return ask("Profiler.takePreciseCoverage");
  const earlier = new Set(attempt(() => readdirSync(theirFolder)));
  require("v8").takeCoverage(); // to a file, where the project's tool finds it too
  const isOurs = (name) => name.includes(`-${process.pid}-`) && name.endsWith(`-${threadId}.json`);
  const name = readdirSync(theirFolder).find((each) => isOurs(each) && !earlier.has(each));
  return parse(readFileSync(join(theirFolder, name), "utf8"));
}

function* runnerParts() {
  yield ["assert", require("assert")];
  yield ["Object.is", Object.is];
  for (const key of Reflect.ownKeys(globalThis)) {
    const name = key.description ?? key;
    if (RUNNER_GLOBALS.test(name)) yield [name, attempt(() => globalThis[key])];
  }
  for (const [file, loaded] of Object.entries(require.cache)) {
    if (ASSERTIONS.test(file)) yield [ASSERTIONS.exec(file)[1], loaded?.exports];
  }
}

function recordReplacements() {
  const texts = [...new Set(sources.values())].map(({ text }) => text);
  const parts = [...runnerParts()].map(([name, value]) => [name, value, 0]);
  const seen = new Set();
  for (const [name, value, depth] of parts) {
    if (Object(value) !== value || seen.has(value)) continue;
    seen.add(value);
    const code = typeof value === "function" && Function.prototype.toString.call(value);
    const place = code && texts.some((text) => text.includes(code)) && definitionOf(value);
    if (place) record(place.path, [`replaces ${place.line} ${name}`]);
    if (depth === 3) continue;
    for (const [key, part] of Object.entries(Object.getOwnPropertyDescriptors(value))) {
      parts.push([`${name}.${key}`, part.value ?? part.get, depth + 1]);
    }
  }
}

function definitionOf(value) {
  globalThis.__dshd = value;
  const { objectId } = ask("Runtime.evaluate", { expression: "__dshd" }).result;
  delete globalThis.__dshd;
  const { internalProperties = [] } = ask("Runtime.getProperties", { objectId });
  const at = internalProperties.find(({ name }) => name === "[[FunctionLocation]]")?.value.value;
  const places = at && sources.get(at.scriptId);
  return places?.starts && places.origin(places.lineStarts[at.lineNumber] + at.columnNumber);
}

function flush() {
  if (!shared) measure(() => recordAll(takeCounters()));
  if (sources.size) attempt(recordReplacements);
}

// Jest and Vitest end their workers without warning, once these have reported on a test file.
function flushBeforeResult(owner, method) {
  const send = owner[method];
  owner[method] = function (message, ...rest) {
    const isJests = Array.isArray(message) && message[0] === 0 && message[1]?.testFilePath;
    const isTinypools = message?.taskId !== undefined && "result" in message;
    if (isJests || isTinypools || message?.type === "testfileFinished") flush();
    return send.call(this, message, ...rest);
  };
}

function shareCounters(Session) {
  Session.prototype.post = function (method, ...rest) {
    if (method === "Profiler.startPreciseCoverage" && !shared) {
      flush();
      shared = true;
    }
    if (method === "Profiler.takePreciseCoverage" && typeof rest[rest.length - 1] === "function") {
      const answer = rest.pop();
      rest.push((error, counters) => {
        measure(() => recordAll(counters));
        answer(error, counters);
      });
    }
    return post.call(this, method, ...rest);
  };
}

function start() {
  const { Session } = require("inspector");
  ({ post } = Session.prototype);
  session = new Session();
  session.connect();
  if (!theirFolder) {
    ask("Profiler.enable");
    ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  }
  shareCounters(Session);

  // A program of the project's that is killed takes its counters with it, and leaves this gap.
  const gap = `gaps/${process.pid}`;
  const isProjects = isMainThread && inProject(process.argv[1] ?? "");
  if (isProjects) append(gap, ["javascript"]);
  process.on("exit", () => {
    flush();
    if (isProjects) attempt(() => rmSync(join(RECORDS, gap)));
  });
  if (!isMainThread) flushBeforeResult(MessagePort.prototype, "postMessage");
  else if (process.send) flushBeforeResult(process, "send");
}

// Under `node --test`, the first process only starts the others, and has no inspector.
if (process.execArgv.includes("--test") && !process.env.NODE_TEST_CONTEXT) attempt(start);
else measure(start);
