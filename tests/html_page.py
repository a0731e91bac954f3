"""What a browser would make of a report."""

from collections import Counter
from html.parser import HTMLParser


class Page(HTMLParser):
    """`rows` has the text of each table row's cells, and `items` that of each list item, with single spaces."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), set(), ""
        self.rows, self.items, self._starts = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.attributes.update(attrs)
        self._starts[tag] = len(self.text)
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        if tag in ("th", "td", "li"):
            found = self.items if tag == "li" else self.rows[-1]
            found.append(" ".join(self.text[self._starts[tag] :].split()))

    def handle_data(self, data):
        self.text += data
