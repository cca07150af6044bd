import pytest

from dshd.llm import RequestEncoder, cut_prompt_error, is_prose_call
from dshd.wire.messages import Image, Prompt, Reply, Usage
from tests.llm.support import header, route

TOOLS = {"bash", "read", "write"}
CALL = '{"name": "bash", "arguments": {"command": "ls"}}'


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}]",
        f"I will list the files.\n\n{CALL}",
        f"Let me look: {CALL}",
        f"I will list the files.\n```json\n{CALL}\n```\n",
        f"I will run the formatter on the examples.\n```json\n{CALL}\n```\n",
        f"<tool_call>\n{CALL}\n</tool_call>\nThat should show them.",
        f"```xml\n<tool_call>\n{CALL}\n</tool_call>\n```",
        '<tool_call>{"arguments": {"command": "ls"}, "name": "bash"}</tool_call>',
        '<tool_call>{"name": "write", "arguments": {"content": "never clo',
        f"<tools>\n{CALL}\n</tools>",
        f"[TOOL_CALLS][{CALL}]",
        '[TOOL_CALLS]bash[ARGS]{"command": "ls"}',
        '{"type": "function", "name": "read", "parameters": {"path": "a"}}',
        f'{{"tool_calls": [{{"id": "1", "function": {CALL}}}]}}',
        "<function=bash>\n<parameter=command>ls</parameter>\n</function>",
        '<function_calls>\n<invoke name="read">\n<parameter name="path">a</parameter>',
        '<\uff5cDSML\uff5cinvoke name="bash">',
        "<\uff5ctool▁call▁begin\uff5c>function<\uff5ctool▁sep\uff5c>bash\n{}",
        '<|channel|>commentary to=functions.bash <|message|>{"command": "ls"}',
        'bash(command="ls")',
    ],
)
def test_a_call_written_as_text_is_noticed(text):
    assert is_prose_call(text, TOOLS)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I used bash to read the file, then write(path) to save it (twice)",
        'The manifest is now:\n```json\n{"name": "bash", "version": "5.2"}\n```',
        '{"name": "deploy", "arguments": {"to": "prod"}}',
        '{"name": "bash", "description": "Runs.", "parameters": {"type": "object"}}',
        f"A request looks like this:\n```json\n{CALL}\n```",
        f"The parser now accepts\n```json\n{CALL}\n```\nand all tests pass.",
        'Qwen wraps calls in `<tool_call>`, and others write `<invoke name="bash">`.',
        "The <tool_call> tag is now parsed.",
        "Run this:\n```bash\nls -l\n```",
        'Call it so:\n```python\nread(path="a")\n```',
        "[" * 300_000 + "{}]",
        "<tool_call>{" * 30_000,
    ],
    ids=lambda text: text[:30],
)
def test_an_ordinary_answer_is_not_taken_for_a_call(text):
    assert not is_prose_call(text, TOOLS)


def error_for(usage, *messages):
    here = route(takes_images=True)
    return cut_prompt_error(RequestEncoder(header(here)).encode(messages), usage)


LONG = Prompt("the quick brown fox " * 2500)  # 10,000 tokens


def test_a_prompt_cut_to_ollamas_default_is_caught_with_its_cure():
    error = error_for(Usage(input_tokens=4096), LONG)
    assert "4,096" in error.cause
    assert "OLLAMA_CONTEXT_LENGTH" in error.cure


@pytest.mark.parametrize(
    "usage",
    [
        None,
        Usage(output_tokens=5),
        Usage(input_tokens=10),
        Usage(input_tokens=10_000),
        Usage(input_tokens=10_000, cached_tokens=9_990),
        Usage(input_tokens=5_100, cached_tokens=4_900),
    ],
)
def test_missing_usage_and_cache_accounting_raise_no_alarm(usage):
    assert error_for(usage, LONG) is None


@pytest.mark.parametrize(
    "message",
    [
        Prompt("See.", (Image(media_type="image/png", data="a+b/" * 100_000),)),
        Prompt(" " * 100_000 + "=" * 100_000),
        Reply("Hi", reasoning=LONG.text, reasoning_field="reasoning", route=route()),
    ],
    ids=["image", "long runs", "reasoning"],
)
def test_bytes_that_make_few_tokens_raise_no_alarm(message):
    assert error_for(Usage(input_tokens=2000), message) is None
