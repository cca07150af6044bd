// Loaded into every Node.js process of a test run. In a test runner, it turns on the report.

const fs = require("fs");
const Module = require("module");
const path = require("path");
const wanted = require("./wanted.cjs");

const { env, argv, execArgv } = process;
const reports = env.DSHD_REPORTS;
const probe = (name) => path.join(__dirname, name);

const FAILURE = /"status":"failed"|<failure|<error|^not ok /m;
// These read TAP from a pipe, and fail in the runner's place.
const FORMATTER = /\/(tap-[\w-]+|faucet|tnyan|colortape)(\/|$)/;

// Calls `last` after all other listeners, for it may change the exit code.
function atExit(last) {
  const { emit, reallyExit } = process;
  const once = () => {
    last();
    last = () => {};
  };
  process.emit = function (event, ...rest) {
    const heard = emit.call(this, event, ...rest);
    if (event === "exit") once();
    return heard;
  };
  // A listener that calls `process.exit` comes straight here.
  process.reallyExit = (code) => {
    process.exitCode = code;
    once();
    reallyExit.call(process, process.exitCode);
  };
}

function claim(format, finish = () => {}) {
  delete env.DSHD_REPORTS;
  const report = path.join(reports, `${Date.now()}000000-${process.pid}.${format}`);
  atExit(() => {
    finish();
    const failed = fs.existsSync(report) && FAILURE.test(fs.readFileSync(report, "utf8"));
    if (failed && process.exitCode) fs.writeFileSync(`${report}.failed`, `${process.exitCode}`);
    // A partial run may have no tests, or miss a threshold of coverage.
    if (failed || wanted.endings) process.exitCode = 0;
  });
  return (env.DSHD_REPORT = report);
}

function addFlags(...flags) {
  const end = argv.indexOf("--");
  argv.splice(end < 0 ? argv.length : end, 0, ...flags);
}

// Some runners make a list of a flag that is given twice, or refuse it, so the project's own goes.
function replaceFlag(names, flag, value) {
  const at = argv.findIndex((word) => names.includes(word.split("=")[0]));
  if (at > 0) argv.splice(at, !argv[at].includes("=") && value.test(argv[at + 1]) ? 2 : 1);
  addFlags(flag);
}

const neverBail = (flag) => replaceFlag(["-b", "--bail", "--fail-fast"], flag, /^(\d+|true)$/);

// Names the wanted files, unless the command may name some itself: more names would add tests.
function nameFiles(pattern) {
  const bare = argv.slice(2).every((word) => word.startsWith("-") || word === "run");
  if (bare && wanted.endings) addFlags(...wanted.endings.map((end) => pattern(path.basename(end))));
}

// Whether to pick tests by title. A command that does so itself, with one of `flags`, is left alone.
const picksTitles = (...flags) =>
  wanted.titles && ![...execArgv, ...argv].some((word) => flags.includes(word.split("=")[0]));

function nameTitles() {
  if (picksTitles("-t", "--testNamePattern")) addFlags(`--testNamePattern=${wanted.pattern(-1)}`);
}

function copyOutput(report) {
  const { write } = process.stdout;
  process.stdout.write = function (chunk, ...rest) {
    fs.appendFileSync(report, chunk);
    return write.call(this, chunk, ...rest);
  };
}

function entryUsesNodeTest() {
  try {
    if (argv[1].includes("/node_modules/")) return false;
    return /["']node:test["']/.test(fs.readFileSync(argv[1], "utf8"));
  } catch {
    return false;
  }
}

// Node reads its own runner's flags before this hook, so it starts again with more of them.
function restartWithReporter() {
  const given = [...(env.NODE_OPTIONS || "").split(" "), ...execArgv];
  const count = (flag) => given.filter((word) => word.split("=")[0] === flag).length;
  const flags = [`--test-reporter=${probe("node.cjs")}`, "--test-reporter-destination=stdout"];
  if (!count("--test-reporter")) flags.push("--test-reporter=spec");
  if (!count("--test-reporter-destination")) flags.push("--test-reporter-destination=stdout");
  // Node never reaches a subtest unless its parent is picked.
  if (picksTitles("--test-name-pattern")) flags.push(`--test-name-pattern=${wanted.pattern(0)}`);
  claim("cases");
  if (execArgv.includes("--test")) env.DSHD_FILE_BY_FILE = "1";
  const words = [...execArgv, ...flags, ...argv.slice(1)];
  const ended = require("child_process").spawnSync(process.execPath, words, { stdio: "inherit" });
  process.exit(ended.status === null ? 1 : ended.status);
}

// tape has no command that must be used: any script may load it.
function awaitTape() {
  const { load } = Module.prototype;
  Module.prototype.load = function (file) {
    load.call(this, file);
    if (env.DSHD_REPORTS && file.endsWith("/node_modules/tape/lib/results.js")) {
      claim("cases", () => finish());
      const finish = require("./tape.cjs")(this.exports);
    }
  };
}

function turnOnReport() {
  const entry = /node_modules\/(?:\.bin\/|[^/]+\/(?:bin\/)?)_?(\w+)(?:\.[cm]?js)?$/.exec(argv[1]);
  const own = /node_modules\/(ava|tap)\/(?:.*\/)?(?:cli|run)\.m?js$/.exec(argv[1]);
  const runner = (own || entry || [])[1];
  if (runner === "jest") {
    claim("cases");
    neverBail("--no-bail");
    addFlags("--reporters=default", `--reporters=${probe("jest.cjs")}`);
    if (wanted.endings) addFlags(`--filter=${probe("jest-filter.cjs")}`);
    nameTitles();
  } else if (runner === "vitest") {
    const { version } = Module.createRequire(fs.realpathSync(argv[1]))("vitest/package.json");
    if (!/^0\.([12]?\d|30)\./.test(version)) neverBail("--bail=0"); // which came in 0.31
    addFlags("--reporter=default", "--reporter=junit", `--outputFile.junit=${claim("vitest")}`);
    nameFiles((name) => name);
    nameTitles();
  } else if (runner === "mocha") {
    claim("cases");
    neverBail("--no-bail");
    replaceFlag(["-R", "--reporter"], `--reporter=${probe("mocha.cjs")}`, /./);
  } else if (runner === "ava") {
    claim("cases");
    require("./ava.cjs");
    neverBail("--fail-fast=false");
    nameFiles((name) => `**/${name}`);
    if (picksTitles("-m", "--match")) addFlags(...wanted.titles.map((title) => `--match=${title}`));
  } else if (runner === "tap") {
    neverBail("--no-bail");
    addFlags("--reporter=tap");
    copyOutput(claim("tap"));
    env.DSHD_FILE_BY_FILE = "1";
  } else if (execArgv.includes("--test") || entryUsesNodeTest()) {
    if (process.allowedNodeEnvironmentFlags.has("--test-reporter")) restartWithReporter();
  } else if (/node_modules/.test(argv[1]) && FORMATTER.test(argv[1])) {
    atExit(() => {
      if (fs.readdirSync(reports).some((name) => name.endsWith(".failed"))) process.exitCode = 0;
    });
  } else {
    awaitTape();
  }
}

if (require("worker_threads").isMainThread) {
  if (reports) turnOnReport();
  else if (env.DSHD_FILE_BY_FILE && (env.NODE_TEST_CONTEXT || env.TAP_CHILD_ID)) {
    // The runner has started this process for one test file.
    delete env.DSHD_FILE_BY_FILE;
    if (!wanted.includes(argv[1])) process.exit(0);
  }
}
