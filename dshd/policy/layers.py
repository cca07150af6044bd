"""How policy files add up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from dshd.config.toml import nearest
from dshd.policy.document import VERDICTS, Document, OnAsk, check_count
from dshd.policy.rules import Rule
from dshd.wire.events.policy import Kind, Verdict

strictness = VERDICTS.index


@dataclass(frozen=True)
class Layers:
    """The sum of some policy files."""

    documents: tuple[Document, ...] = ()
    defaults: Mapping[Kind, Verdict] = field(default_factory=dict)
    on_ask: OnAsk = "prompt"
    rules: tuple[Rule, ...] = ()
    warnings: tuple[str, ...] = ()

    def default(self, kind: Kind) -> Verdict:
        return self.defaults.get(kind, "ask")

    def add(self, document: Document) -> "Layers":
        dropped = {(drop.kind, _normal(drop.text)) for drop in document.drops}
        kept = [
            r for r in self.rules if r.verdict != "ask" or (r.kind, _normal(r.text)) not in dropped
        ]
        check_count(len(kept) + len(document.rules), document.path)
        return Layers(
            (*self.documents, document),
            {**self.defaults, **document.defaults},
            document.on_ask or self.on_ask,
            (*kept, *document.rules),
            (*self.warnings, *self._unmatched_drops(document)),
        )

    def keeping_defaults_of(self, earlier: "Layers") -> "Layers":
        """These layers, with no default looser than it was in `earlier`."""
        stricter = {
            kind: max(verdict, earlier.default(kind), key=strictness)
            for kind, verdict in self.defaults.items()
        }
        return replace(self, defaults=stricter)

    def loosened_by(self, document: Document) -> list[str]:
        """The parts of a further file that could let more through."""
        parts = [
            f"[default] {kind}"
            for kind, verdict in document.defaults.items()
            if strictness(verdict) < strictness(self.default(kind))
        ]
        parts += [
            f"[{rule.verdict}] {rule.kind}"
            for rule in document.rules
            if strictness(rule.verdict) < strictness(self.default(rule.kind))
            or (rule.verdict, rule.kind) == ("allow", "net")  # it may name a private host
        ]
        parts += [f"[drop] {drop.kind}" for drop in document.drops]
        if (self.on_ask, document.on_ask) == ("deny", "prompt"):
            parts.append("on_ask")
        return list(dict.fromkeys(parts))

    def _unmatched_drops(self, document: Document) -> Iterator[str]:
        """Not errors: what is inherited depends on the preset, which each run may choose."""
        asks: dict[Kind, dict[str, str]] = {drop.kind: {} for drop in document.drops}
        for rule in self.rules:
            if rule.verdict == "ask" and rule.kind in asks:
                asks[rule.kind][_normal(rule.text)] = rule.text
        for kind, text, line in document.drops:
            if _normal(text) not in asks[kind]:
                yield (
                    f"{document.path}:{line}: No inherited `ask` rule for {kind} reads `{text}`, "
                    f"so nothing is dropped. {nearest(text, asks[kind].values())}"
                )


def _normal(text: str) -> str:
    """`.vscode`, `.vscode/` and `.vscode/**` all name the same rule."""
    return " ".join(text.split()).removesuffix("/**").rstrip("/")
