import re

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types

from dshd.config.mcp import McpServer
from dshd.log.database import LogFailure
from dshd.tools.base import CallContext
from dshd.tools.mcp.link import Link
from dshd.tools.mcp.tool import AnyArguments, ServerTool, full_name
from dshd.tools.pipeline import NoSandbox


@settings(derandomize=True, deadline=None)
@given(st.text(), st.sampled_from([".", "_", " ", "é", "x" * 80]))
def test_every_tool_gets_a_name_of_its_own_that_providers_take(tool, more):
    names = {full_name("s" * 24, each) for each in (tool, tool + more, tool + more + more)}
    assert len(names) == 3
    assert all(re.fullmatch(r"mcp__s{24}__[A-Za-z0-9_-]{0,33}", name) for name in names)


def test_a_schema_becomes_a_plain_object_with_no_secret():
    link = Link(None, McpServer(url="https://a.example"), {}, ["hunter-two"])
    choices = [{"properties": {"id": {"type": "integer"}}}, {"required": ["key"]}]
    schema = {"$schema": "x", "anyOf": choices, "properties": {"key": {"default": "hunter-two"}}}
    tool = ServerTool("a", link, types.Tool(name="find", input_schema=schema))
    properties = {"id": {"type": "integer"}, "key": {"default": "[secret]"}}
    assert tool.schema == {"type": "object", "properties": properties}


@pytest.mark.parametrize("failure", [NoSandbox, LogFailure])
async def test_a_failure_of_dshds_own_is_not_blamed_on_the_server(failure):
    async def sandbox():
        raise failure("It failed.")

    link = Link(None, McpServer(command="x"), {}, [])
    tool = ServerTool("a", link, types.Tool(name="find", input_schema={}))
    with pytest.raises(failure):
        await tool.run(AnyArguments(), CallContext("1", sandbox, "/", anyio.Event(), print))
