// What a person was asked, exactly as it was put.

import { h } from "./dom.js";
import { diffView, exact, sentence, visible } from "./text.js";

export function rulingLine({ kind, target, verdict, rule, file, line, why }) {
  const place = file && [file, line].filter(Boolean).join(":");
  return h(
    "p.dim",
    `${kind} `,
    h("code", exact(target)),
    `: ${verdict} by `,
    rule ? ["the rule ", h("code", exact(rule))] : "the default",
    place && visible(` (${place})`),
    why && sentence(`. ${why}`),
  );
}

/** All of the subject, never cut: what runs is what was shown. */
export function askSubject({ kind, subject, rulings }) {
  const isDiff = /^(diff|---) /.test(subject);
  const shown = isDiff ? diffView(subject, exact) : h("pre", exact(subject));
  return [h(`.subject.${kind}`, shown), rulings.map(rulingLine)];
}
