import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshd.sandbox.worker.excerpt import END, LONGEST, Excerpt
from dshd.sandbox.worker.frames import HEADER, LARGEST, Frame, FrameParser, Kind, Lane

FRAMES = [
    Frame(Kind.OPEN, 1, b'{"op":"hello"}'),
    Frame(Kind.DATA, 2**32 - 1, bytes(range(256)), Lane.ERR),
    Frame(Kind.STOP, 1),
]
WIRE = b"".join(frame.encode() for frame in FRAMES)


@pytest.mark.parametrize("portion", [len(WIRE), 1, 7])
def test_frames_come_out_the_same_however_the_bytes_are_portioned(portion):
    parser = FrameParser()
    pieces = [WIRE[at : at + portion] for at in range(0, len(WIRE), portion)]
    assert [frame for piece in pieces for frame in parser.feed(piece)] == FRAMES


def test_frames_ahead_of_garbage_are_delivered_before_it_is_refused():
    frames = FrameParser().feed(WIRE + b"Traceback (most recent call last)")
    assert [next(frames) for _ in FRAMES] == FRAMES
    with pytest.raises(ValueError, match="Kind"):
        next(frames)


def test_an_oversized_frame_is_refused_from_its_header_alone():
    with pytest.raises(ValueError, match="bytes"):
        list(FrameParser().feed(HEADER.pack(Kind.DATA, 0, 1, LARGEST + 1)))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3 * END), max_size=6))
def test_an_excerpt_keeps_both_ends_however_the_output_arrives(sizes):
    whole = (bytes(range(251)) * 1100)[: sum(sizes)]
    excerpt, at = Excerpt(), 0
    for size in sizes:
        excerpt.add(whole[at : at + size])
        at += size
    assert excerpt.kept == (whole if len(whole) <= 2 * END else whole[:END] + whole[-END:])
    assert len(excerpt.text()) <= LONGEST
