"""The dialects that dshd speaks by itself."""

from collections.abc import Mapping

from dshd.llm.dialect import Dialect
from dshd.llm.dialects.chat import Chat
from dshd.llm.dialects.messages import Messages
from dshd.llm.dialects.responses import Responses

DIALECTS: Mapping[str, Dialect] = {"chat": Chat(), "messages": Messages(), "responses": Responses()}
