// A reporter for Node's own runner. Its JUnit reporter does not say which file a test is in.

const { readFileSync } = require("fs");
const { resolve } = require("path");
const { fileURLToPath } = require("url");
const cases = require("./cases.cjs");

module.exports = async function* (events) {
  const names = [];
  const printed = {};
  for await (const { type, data } of events) {
    const file = data.file?.startsWith("file:") ? fileURLToPath(data.file) : data.file;
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type === "test:stderr") printed[resolve(file)] = (printed[resolve(file)] || "") + data.message;
    if (type !== "test:pass" && type !== "test:fail") continue;

    const { error, type: kind } = data.details;
    const message = error && String(error.cause?.stack || error.cause || error.message);
    const status = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
    const path = [...names.slice(0, data.nesting), data.name];
    if (file && resolve(data.name) === file) {
      // Node passes any file that exits 0, even if it never reached its tests.
      const early = !error && readFileSync(file, "utf8").includes("node:test");
      cases.add(file, [], early ? "skipped" : status, error && (printed[file] || message));
    } else if (kind !== "suite") {
      cases.add(file, path, status, message);
    } else if (data.skip) {
      cases.add(file, path, "skipped");
    } else if (error && error.failureType !== "subtestsFailed") {
      cases.add(file, [], "failed", message);
    }
  }
  cases.write();
};
