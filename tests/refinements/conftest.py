import pytest

_WORDNET = {
    "data.noun": [
        "  1 A licence | whose lines start with spaces  ",
        '00000001 05 n 03 otter 0 river_dog 0 Lutra 1 001 @ 00000002 n 0000 | a swimming mammal; "the otter dived"  ',
        "00000002 05 n 01 mammal 0 000 | an animal such as the otter  ",
    ],
    "data.adj": ["00000003 00 s 02 glad(p) 0 happy 0 000 | feeling joy  "],
}


@pytest.fixture
def write(tmp_path):
    def write_lines(name, *lines):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return tmp_path / name

    return write_lines


@pytest.fixture
def wordnet(write):
    return [write(f"wordnet/{name}", *lines) for name, lines in _WORDNET.items()][-1].parent
