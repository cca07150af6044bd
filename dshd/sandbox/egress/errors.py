"""Why a connection did not go through. Each is told to the program, the model and the log."""

from http import HTTPStatus

from dshd.wire.errors import DshdError


class NoPassage(DshdError):
    status: HTTPStatus


class BadRequest(NoPassage):
    status = HTTPStatus.BAD_REQUEST


class Denied(NoPassage):
    status = HTTPStatus.FORBIDDEN


class Unreachable(NoPassage):
    status = HTTPStatus.BAD_GATEWAY


class Overloaded(NoPassage):
    status = HTTPStatus.SERVICE_UNAVAILABLE
