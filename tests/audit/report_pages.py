"""Reads a report as a tree, with no browser."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

_VOID = {"meta", "link", "input"}


class Page(HTMLParser):
    """It fails on tags that do not nest."""

    def __init__(self, html):
        super().__init__()
        self.html, self._builder = html, TreeBuilder()
        self.feed(html)
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, dict(attributes))
        if tag in _VOID:
            self._builder.end(tag)

    def handle_endtag(self, tag):
        assert self._builder.end(tag).tag == tag

    def handle_data(self, data):
        self._builder.data(data)

    def element(self, name):
        return self.root.find(f".//*[@id='{name}']")

    def text(self, name):
        return text_of(self.element(name))

    def table(self, name):
        return [[text_of(cell) for cell in row] for row in self.element(name).findall("tbody/tr")]

    def row_numbers(self, name):
        lists = [] if self.element(name) is None else self.element(name).iter("p")
        return [int(number) for numbers in lists for number in numbers.text.split(",")]


def text_of(element):
    return " ".join(" ".join(element.itertext()).split())
