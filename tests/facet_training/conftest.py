import random

import pytest

from modeling_prism.facet_tools.corpus import find_source
from modeling_prism.facet_tools.settings import Job, Settings
from modeling_prism.facet_tools.tokens import Tokens, store_tokens


@pytest.fixture(scope="session")
def topic_text():
    """Documents of two lines, drawn mostly from one of four topics whose words start with that topic's letter."""
    draw = random.Random(0)
    documents = []
    for number in range(60):
        words = [f"{topic}{index}" for topic in "abcd"[number % 4] * 20 + "abcd" for index in range(8)]
        words += ["the", "of"] * 20
        documents.append("\n".join(" ".join(draw.choices(words, k=draw.randint(20, 50))) for _ in range(2)))
    return "\n\n".join(documents) + "\n"


@pytest.fixture
def corpus(tmp_path, topic_text):
    path = tmp_path / "topics.txt"
    path.write_text(topic_text)
    return path


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job").mkdir()
    return Job(context="x", words=[], dim=8, epochs=6, folder=tmp_path / "job", room=10**8)


@pytest.fixture
def stored(tmp_path_factory):
    """Reads a source into Tokens."""

    def store(source, *, trees=False, min_count=1, parsers=1, **options):
        folder, settings = tmp_path_factory.mktemp("tokens"), Settings(**options)
        store_tokens(find_source(source, folder).passages(settings), folder, settings, trees=trees, parsers=parsers)
        return Tokens(folder, min_count)

    return store


@pytest.fixture
def texts(stored):
    """The words of each line or document of a source."""

    def read(source, *, documents=False, **options):
        tokens = stored(source, **options)
        return [[tokens.words[rank] for rank in text] for text in tokens.texts(documents=documents)]

    return read
