import socket

import pytest

from dshd.client import response
from dshd.client.response import Response

BODY = "id: 0\ndata: {}\n\nevent: notice\ndata: é event: \n\n".encode()
HEAD = b"HTTP/1.1 200 OK\r\nDshd-Warning: x\r\ntransfer-encoding: chunked\r\n\r\n"
WHOLE = HEAD + b"%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)


def read_frames(sent):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            theirs.sendall(sent)
        reply = Response(ours)
        assert (reply.status, reply.headers["dshd-warning"]) == (200, "x")
        return list(reply.frames())


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_frames_are_the_same_however_the_bytes_arrive(monkeypatch, size):
    monkeypatch.setattr(response, "_READ_SIZE", size)
    assert read_frames(WHOLE) == [("", "{}"), ("notice", "é event: ")]


def test_a_response_that_is_cut_anywhere_is_an_error():
    for length in range(len(WHOLE)):
        with pytest.raises(ConnectionError):
            read_frames(WHOLE[:length])
