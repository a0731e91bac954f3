"""Run the shell and Python blocks of the README and of each page in docs/, in order, on the stand-ins of conftest.py.

- A block whose fence has a title, as in ```csv title="rules.csv", is saved as that file.
- A block below the line `<!-- not run: the reason -->` is only parsed, and so is a command that downloads a data set.
- Commands that set up an environment or run a benchmark are left out.
"""

import contextlib
import glob
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
import tiny
from markdown_it import MarkdownIt

from modeling_prism.cli.train import training_keywords

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELLS = ("sh", "bash")
INTEGRATIONS = re.compile("pyspark|presidio")  # which only the extra of that name installs
LEFT_OUT = re.compile(r"pip |hf |scripts/|\.ci/|python -m spacy download |(.* )?python benchmarks/")
DOWNLOADING_FLAGS = {"--task", "--dataset-name"}
SMALLER = {"facets train": ["--dim", "4"], "compare": ["--jobs", "1", "--seeds", "2"]}  # to fit the stand-ins
SERVER_IN_DOCS = "http://127.0.0.1:8000"


class Block(NamedTuple):
    place: str
    language: str
    title: str | None
    code: str
    is_run: bool


def blocks_of(page):
    above = ""
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence":
            title = re.search(r'title="(.+)"', token.info)
            place = f"{page.name}, line {token.map[0] + 1}"
            is_run = not above.startswith("<!-- not run: ")
            yield Block(place, token.info.partition(" ")[0], title and title[1], token.content, is_run)
        above = token.content


def commands_of(block):
    """Each line as the words of each command in its pipeline."""
    for line in block.code.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        if words and not LEFT_OUT.match(line):
            yield [list(command) for is_pipe, command in groupby(words, "|".__eq__) if not is_pipe]


class Shell(contextlib.ExitStack):
    """As much of a shell as the docs use. `prism` runs in this process, which saves importing torch each time."""

    server = None

    def run(self, words, stdin):
        """Run one command, and give its output."""
        if ">" in words:
            Path(words[-1]).write_bytes(self.run(words[:-2], stdin))
            return b""
        if re.match(r"\w+=", words[0]):
            with mock.patch.dict(os.environ, [words[0].split("=", 1)]):
                return self.run(words[1:], stdin)
        words = [name for word in words for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        if words[:2] == ["prism", "serve"]:
            return self.start_server(words[2:])
        if words[0] == "prism":
            return self.run_prism(words[1:], stdin)
        if words[0] == "curl":
            words = self.aimed_at_server(words)
        program = sys.executable if words[0] == "python" else words[0]
        return subprocess.run([program, *words[1:]], input=stdin, stdout=subprocess.PIPE, check=True).stdout

    def run_prism(self, words, stdin):
        if DOWNLOADING_FLAGS.intersection(words):
            return b""
        for command, flags in SMALLER.items():
            if " ".join(words).startswith(command):
                words = words + flags
        source, sink = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))), io.TextIOWrapper(io.BytesIO())
        with mock.patch.multiple(sys, stdin=source, stdout=sink):
            assert tiny.prism(*words) == 0, shlex.join(["prism", *words])
        return sink.detach().getvalue()

    def start_server(self, words):
        """It runs until the page ends, on a free port of loopback."""
        command = [sys.executable, "-m", "modeling_prism", "serve", *words, "--host", "127.0.0.1", "--port", "0"]
        process = self.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        self.callback(process.terminate)
        for line in process.stderr:
            if line.startswith("Serving on"):
                self.server = line.split()[2]
                return b""
            print(line, end="")
        pytest.fail("the server did not start")

    def aimed_at_server(self, words):
        (url,) = (word for word in words if "://" in word)
        assert self.server and url.startswith(f"{SERVER_IN_DOCS}/"), "curl may ask only the server that the page starts"
        if shutil.which("curl") is None:
            pytest.skip("the rest of this page needs curl")
        return [*(word.replace(SERVER_IN_DOCS, self.server) for word in words), "--fail", "--noproxy", "*"]


def clear_outputs(code):
    """The examples are alternatives, so several write to the same folder, which may also have a stand-in."""
    for name in re.findall(r'output[-_]dir[ ="]+(\w[\w-]*)(?![\w./-])', code):
        shutil.rmtree(name, ignore_errors=True)


def run_page(page, *, with_integrations):
    names = {"__name__": "__main__"}
    with Shell() as shell:
        for block in blocks_of(page):
            print(block.place)
            if not block.is_run or (INTEGRATIONS.search(block.code) and not with_integrations):
                continue
            if block.title:
                Path(block.title).write_text(block.code, encoding="utf-8")
            elif block.language == "python":
                clear_outputs(block.code)
                exec(compile(block.code, block.place, "exec"), names)
            elif block.language in SHELLS:
                for pipeline in commands_of(block):
                    output = b""
                    for words in pipeline:
                        clear_outputs(" ".join(words))
                        output = shell.run(words, output)


def pages_with(text):
    return [pytest.param(page, id=page.name) for page in PAGES if text in page.read_text(encoding="utf-8")]


@pytest.mark.filterwarnings("ignore::UserWarning")  # of how small the stand-ins are
@pytest.mark.parametrize("page", pages_with("```"))
def test_the_snippets_run(page, stand_ins):
    run_page(page, with_integrations=False)


@pytest.mark.integration
@pytest.mark.parametrize("page", pages_with("from pyspark") + pages_with("from presidio"))
def test_the_snippets_run_with_spark_and_presidio(page, stand_ins, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    run_page(page, with_integrations=True)


@pytest.mark.parametrize("page", pages_with("```"))
def test_the_snippets_parse(page, monkeypatch):
    def check_flags(run, args):
        if getattr(args, "other_flags", None):  # those of TrainingArguments
            training_keywords(args, "train")
        return 0

    monkeypatch.setattr("modeling_prism.cli.run_command", check_flags)
    for block in blocks_of(page):
        if block.language == "python":
            compile(block.code, block.place, "exec")
        elif block.language in SHELLS:
            commands = [words for pipeline in commands_of(block) for words in pipeline if words[0] == "prism"]
            for words in commands:
                arguments = takewhile(lambda word: word != ">", words[1:])
                assert tiny.prism(*arguments) == 0, block.place


@pytest.mark.parametrize("page", pages_with("]("))
def test_the_links_and_the_scripts_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, heading in re.findall(r"\]\((?!\w+:)([^#)]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", text)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not heading or heading in anchors_of(target), f"{target.name} has no heading {heading}"
    for script in re.findall(r"(?:benchmarks|scripts)/[\w/-]+\.(?:py|yaml|txt)", text):
        assert (ROOT / script).exists()


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
