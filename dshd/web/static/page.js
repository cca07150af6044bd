// The page: the list of sessions, and the one that the address names.

import { Alarm, get, signIn } from "./api.js";
import { fill, h, keepInStep } from "./dom.js";
import { SessionView, projectName, statusBadge } from "./session.js";
import { sentence, visible } from "./text.js";

const PAGE_OF_SESSIONS = 100;
const AGES = [[86400, "d"], [3600, "h"], [60, "min"]];

const [list, filter, older, trouble] = ["sessions", "filter", "older", "trouble"].map((id) =>
  document.getElementById(id),
);
const main = document.querySelector("main");
const alarm = new Alarm();
let limit = PAGE_OF_SESSIONS;
let sessions = [];
let asks = [];
let view = null;

function age(time) {
  const seconds = (Date.now() - time) / 1000;
  const [length, unit] = AGES.find(([least]) => seconds >= least) ?? [];
  return unit ? `${Math.floor(seconds / length)} ${unit} ago` : "just now";
}

function drawList() {
  const words = filter.value.toLowerCase();
  const fits = ({ title, project, id }) => `${title} ${project} ${id}`.toLowerCase().includes(words);
  const shown = sessions.filter(fits);
  const makeItem = ({ id }) => h("li", h("a", { href: `#${id}` }));
  keepInStep(list, shown, ({ id }) => id, makeItem).forEach(({ firstChild: link }, index) => {
    const info = shown[index];
    const content = h(
      "div",
      h("p.title", visible(info.title || "No task yet")),
      h("p.facts", statusBadge(info), projectName(info), h("time", age(info.updated))),
    );
    if (!content.isEqualNode(link.firstChild)) fill(link, content);
    link.ariaCurrent = info.id === view?.id ? "page" : null;
  });
  older.hidden = sessions.length < limit;
}

function showTrouble(error) {
  const lines = h("span", error && sentence(error.message));
  trouble.hidden = !error;
  if (!lines.isEqualNode(trouble.firstChild)) fill(trouble, lines); // or it is read out again
}

async function keepFresh() {
  for (;;) {
    try {
      [sessions, asks] = await Promise.all([
        get(`/sessions?everywhere=true&limit=${limit}`),
        get("/approvals"),
      ]);
      showTrouble(null);
      drawList();
      view?.update(sessions, asks);
      document.title = asks.length ? `(${asks.length}) Waiting for you · dshd` : "dshd";
    } catch (error) {
      showTrouble(error);
    }
    await alarm.wait();
  }
}

function welcome() {
  const hint = 'Choose a session, or start one with `dshd run --detach "your task"`.';
  return h("p.welcome.dim", sentence(hint));
}

async function navigate() {
  await signIn().catch(showTrouble);
  const id = /^#([0-9a-f]+)$/.exec(location.hash)?.[1];
  view?.close();
  view = id ? new SessionView(id, () => alarm.ring()) : null;
  fill(main, view?.element ?? welcome());
  document.body.classList.toggle("in-session", Boolean(id));
  view?.focus();
  view?.update(sessions, asks);
  drawList();
}

filter.oninput = drawList;
older.onclick = () => {
  limit += PAGE_OF_SESSIONS;
  alarm.ring();
};
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => alarm.ring());
await navigate();
keepFresh();
