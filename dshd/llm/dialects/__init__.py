"""The dialects that dshd speaks by itself."""

from collections.abc import Mapping

from dshd.llm.dialect import Dialect
from dshd.llm.dialects.chat import Chat

DIALECTS: Mapping[str, Dialect] = {"chat": Chat()}
