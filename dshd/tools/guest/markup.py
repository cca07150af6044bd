"""A page of HTML as Markdown, without its scripts, menus and footers."""

from collections import Counter
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

_NOT_CONTENT = ["title", "script", "style", "template", "svg", "nav", "footer"]
_DEEPEST = 150  # elements within each other; markdownify recurses through them
# HTML lets end tags be left out. These are the open elements that each start tag ends.
_ENDS = {
    "p": ("p",),
    "li": ("li",),
    "option": ("option",),
    "tr": ("tr",),
    "tbody": ("thead", "tbody"),
    **dict.fromkeys(("dt", "dd"), ("dt", "dd")),
    **dict.fromkeys(("td", "th"), ("td", "th")),
}
_HOLDERS = ("ul", "ol", "menu", "dl", "select", "table")  # no tag inside one ends what is outside


class _Page(BeautifulSoup):
    """Adds the end tags that a browser would. Python's own parser nests all that lacks one."""

    def handle_starttag(self, name: str, *args: Any, **options: Any) -> Tag | None:
        for element in reversed(self.tagStack if name in _ENDS else ()):
            if element.name in _ENDS[name]:
                self.handle_endtag(element.name)
            if element.name in (*_ENDS[name], *_HOLDERS):
                break
        if len(self.tagStack) > _DEEPEST:
            self.handle_endtag(self.tagStack[-1].name)
        return super().handle_starttag(name, *args, **options)


class _Converter(MarkdownConverter):
    """Numbers a list's items as it goes. markdownify counts the earlier ones again for each."""

    def __init__(self) -> None:
        super().__init__(heading_style="atx", escape_underscores=False, escape_asterisks=False)
        self._items: Counter[int] = Counter()  # so far, by the id of their list

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> Any:
        if el.parent and el.parent.name == "ol":
            start, earlier = str(el.parent.get("start")), self._items[id(el.parent)]
            self._items[id(el.parent)] += 1
            number = (int(start) if start.isdecimal() else 1) + earlier
            el = Tag(name="li", parent=Tag(name="ol", attrs={"start": str(number)}))
        return super().convert_li(el, text, parent_tags)  # type: ignore[misc]


def as_markdown(html: bytes, charset: str | None, url: str) -> str:
    page = _Page(html, "html.parser", from_encoding=charset)
    for tag in page.find_all(_NOT_CONTENT):
        tag.clear()  # to take it out, bs4 would search all of its siblings
    for attribute in ("href", "src"):
        for tag in page.find_all(True, {attribute: True}):
            target = str(tag[attribute])
            try:
                tag[attribute] = "" if target.startswith("data:") else urljoin(url, target)
            except ValueError:
                del tag[attribute]
    text = _Converter().convert_soup(page.find("main") or page).strip()
    return f"{text}\n" if text else "[The page has no text. It may need JavaScript.]\n"
