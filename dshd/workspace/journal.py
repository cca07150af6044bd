"""Writing a tree's changes to the host so that, crash or no crash, all land or none do."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from dshd.workspace.disk import Disk
from dshd.workspace.store import Store
from dshd.workspace.trees import Delta

JOURNAL = "landing.json"


@dataclass(frozen=True)
class Journal:
    """It is on disk from before the first write until the log has the outcome."""

    root: str
    session: str
    seq: int  # of its `workspace/landing`
    before: str
    after: str
    modes: dict[str, int]  # of what is removed

    @classmethod
    def find(cls, store: Store) -> "Journal | None":
        try:
            return cls(**json.loads((store.folder / JOURNAL).read_bytes()))
        except FileNotFoundError:
            return None

    def carry_out(self, store: Store, modes: Mapping[str, int]) -> None:
        """Make the changes. New files get `modes`, if it has theirs."""
        self._save(store.folder)
        disk, steps = Disk(Path(self.root)), self._steps(store)
        with store.reader() as read:
            for path, (old, new) in steps:
                if new:
                    disk.write(path, old, new, read(new.blob), modes)
                elif old:
                    disk.remove(path, old)
        disk.settle([path for path, _ in steps])

    def revert(self, store: Store) -> None:
        """Put back what was written, except where someone has written over it since."""
        disk, steps = Disk(Path(self.root)), self._steps(store)
        with store.reader() as read:
            for path, (old, new) in reversed(steps):
                disk.remove_draft(path)
                if disk.entry(path) != new:
                    continue
                if old and (new or not disk.blocks(path, ())):
                    disk.write(path, new, old, read(old.blob), self.modes)
                elif new:
                    disk.remove(path, new)
        disk.settle([path for path, _ in steps])

    def close(self, store: Store) -> None:
        (store.folder / JOURNAL).unlink(missing_ok=True)

    def _steps(self, store: Store) -> list[tuple[str, Delta]]:
        """Removals come first: a new file may need the place."""
        deltas = store.compare(self.before, self.after)
        return sorted(deltas.items(), key=lambda step: step[1].new is not None)

    def _save(self, folder: Path) -> None:
        draft = folder / f"{JOURNAL}.new"
        with draft.open("w") as file:
            json.dump(asdict(self), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / JOURNAL)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
