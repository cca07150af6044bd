"""The two ends of some output, in constant memory."""

END = 15_000  # bytes kept from each end
LONGEST = 2 * END + 1000  # characters of `text`


class Excerpt:
    def __init__(self) -> None:
        self.size = 0
        self.kept = bytearray()  # the head, then the tail

    def fits(self, more: int) -> bool:
        return self.size + more <= 2 * END

    def add(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        self.kept += data[:END]
        self.kept += data[END:][-END:]
        del self.kept[END:-END]

    def text(self, hint: str = "") -> str:
        """All of the output if it fits; else its ends, and between them a note with `hint`."""
        if self.fits(0):
            return self.kept.decode(errors="replace")
        head, tail = self.kept[:END], self.kept[END:]
        # Cut between lines, unless that would lose much.
        head = head[: head.rfind(b"\n", END // 2) + 1 or END]
        tail = tail[tail.find(b"\n", 0, END // 2) + 1 :]
        note = f"[{self.size - len(head) - len(tail):,} bytes left out.{hint}]\n"
        start = head.decode(errors="replace").removesuffix("\n")
        return f"{start}\n{note}{tail.decode(errors='replace')}"
