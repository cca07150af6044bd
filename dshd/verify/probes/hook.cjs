// Loaded into every Node.js process of a test run. In a test runner, it turns on the report.

const fs = require("fs");
const path = require("path");

const { env, argv, execArgv } = process;
const reports = env.DSHD_REPORTS;
const probe = (name) => path.join(__dirname, name);

function claim(format) {
  delete env.DSHD_REPORTS;
  return (env.DSHD_REPORT = path.join(reports, `${Date.now()}000000-${process.pid}.${format}`));
}

function addFlags(...flags) {
  const end = argv.indexOf("--");
  argv.splice(end < 0 ? argv.length : end, 0, ...flags);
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
  claim("cases");
  const words = [...execArgv, ...flags, ...argv.slice(1)];
  const ended = require("child_process").spawnSync(process.execPath, words, { stdio: "inherit" });
  process.exit(ended.status === null ? 1 : ended.status);
}

if (reports && require("worker_threads").isMainThread) {
  const entry = /node_modules\/(?:\.bin\/|[^/]+\/(?:bin\/)?)_?(\w+)(?:\.[cm]?js)?$/.exec(argv[1]);
  const runner = entry && entry[1];
  if (runner === "jest") {
    claim("cases");
    addFlags("--reporters=default", `--reporters=${probe("jest.cjs")}`);
  } else if (runner === "vitest") {
    addFlags("--reporter=default", "--reporter=junit", `--outputFile.junit=${claim("vitest")}`);
  } else if (runner === "mocha") {
    claim("cases");
    addFlags(`--reporter=${probe("mocha.cjs")}`, "--no-bail");
  } else if (execArgv.includes("--test") || entryUsesNodeTest()) {
    if (process.allowedNodeEnvironmentFlags.has("--test-reporter")) restartWithReporter();
  }
}
