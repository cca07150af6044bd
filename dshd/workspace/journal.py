"""Writing a tree's changes to the host so that, crash or no crash, all land or none do."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from dshd.workspace.disk import Disk, Unexpected
from dshd.workspace.folding import respelled_folders
from dshd.workspace.left_out import LeftOutPaths
from dshd.workspace.snapshot_repo import SnapshotRepo, save_json

JOURNAL = "landing.json"


@dataclass(frozen=True)
class Journal:
    """A landing in progress. It is saved from before the first write until the log has the end."""

    root: str
    session: str
    seq: int  # of its `workspace/landing`
    before: str
    after: str
    modes: dict[str, int]  # the permissions of what is removed

    @classmethod
    def find(cls, store: SnapshotRepo) -> "Journal | None":
        try:
            return cls(**json.loads((store.folder / JOURNAL).read_bytes()))
        except FileNotFoundError:
            return None

    def carry_out(self, store: SnapshotRepo, disk: Disk, modes: Mapping[str, int]) -> None:
        """Make the changes. New files get `modes`, if it has theirs."""
        save_json(store.folder / JOURNAL, asdict(self))
        deltas = store.compare(self.before, self.after)
        existing = [path for path, delta in deltas.items() if delta.old]
        spelled = disk.spell(existing)
        for path in existing:
            if spelled.get(path) != path:  # it would reach a file of another name
                raise Unexpected(path)
        for path, (old, new) in deltas.items():  # first, since a new file may need the place
            if old and not new:
                disk.remove(path, old)
        for folder in respelled_folders(store, self.before, self.after).values():
            disk.respell(folder)
        with store.reader() as read:
            for path, (old, new) in deltas.items():
                if new:
                    disk.write(path, old, new, read(new.blob), modes)
        disk.prune_and_sync(deltas)
        LeftOutPaths(store, disk).note_landing(deltas)

    def revert(self, store: SnapshotRepo) -> None:
        """Put back what was written, except where someone has written over it since."""
        disk, deltas = Disk(Path(self.root)), store.compare(self.before, self.after)
        for path, (old, new) in deltas.items():
            disk.remove_draft(path)
            if new and not old and disk.has(path, new):
                disk.remove(path, new)
        for folder in respelled_folders(store, self.before, self.after):
            disk.respell(folder)
        with store.reader() as read:
            for path, (old, new) in deltas.items():
                if old and disk.has(path, new) and (new or not disk.blocks(path, ())):
                    disk.write(path, new, old, read(old.blob), self.modes)
        disk.prune_and_sync(deltas)

    def close(self, store: SnapshotRepo) -> None:
        (store.folder / JOURNAL).unlink(missing_ok=True)
