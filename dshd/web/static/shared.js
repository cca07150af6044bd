// The file that `dshd log --html` writes: one session's timeline, from the log inside it.

import { h } from "./dom.js";
import { visible } from "./text.js";
import { Timeline } from "./timeline.js";

const { session, events } = JSON.parse(document.getElementById("log").textContent);
const timeline = new Timeline();
for (const event of events) timeline.add(event);
document.body.append(
  h(
    "main.column",
    h("h1", visible(session.title || "No task yet")),
    h("p.dim", visible(`${session.project} · dshd session ${session.id}`)),
    timeline.element,
  ),
);
