import gzip
import json
import warnings
import zipfile

import pytest
from sklearn.model_selection import train_test_split

from modeling_prism import InputError, read_dataset
from modeling_prism.data.splits import DataSource, load_splits

pytestmark = pytest.mark.filterwarnings("ignore:This is a stand-in")


def task(name, folder):
    return load_splits(DataSource(task=name, data_dir=folder))


def sizes(splits):
    return [len(dataset) for dataset in splits.present().values()]


def test_semcor_is_split_twice(write):
    path = write("".join(f"{n}-br-a01\t{n} CD 0\tdogs NNS B-noun.animal\n" for n in range(40)), "SEM.BI")
    splits = task("semcor", path.parent)
    rest, test = train_test_split(range(40), test_size=0.3, random_state=1917)
    expected = [*train_test_split(rest, test_size=0.1, random_state=1848), test]
    assert [[int(tokens[0]) for tokens in each["tokens"]] for each in splits.present().values()] == expected
    assert (splits.train["tags"][0], splits.metric) == (["O", "B-noun.animal"], "token_f1")


SEMCOR = """<s snum="1">
<wf pos="NNP" lexsn="1:03:00::" pn="person">Mira_Voss</wf>
<wf pos="VB" lexsn="2:43:00::;2:30:00::">rains</wf>
<wf pos="JJ" lexsn="3:00:01::">hard</wf>
<wf pos="NNP" pn="other">A&amp;B</wf>
<wf pos="NN" lexsn="1:03:00::">things</wf>
<punc>.</punc>
</s>
"""


@pytest.mark.parametrize(("ending", "markup"), [(".xml", SEMCOR), ("", SEMCOR.replace('"', ""))])
def test_semcor_from_its_markup(write, tmp_path, ending, markup):
    for folder in ("brown1", "brown2", "brownv"):
        write(markup * 10, f"semcor/{folder}/tagfiles/br-a01{ending}")
    splits = task("semcor", tmp_path)
    assert sum(sizes(splits)) == 20
    assert splits.test[0] == {
        "tokens": ["Mira", "Voss", "rains", "hard", "A&B", "things", "."],
        "tags": ["B-noun.person", "I-noun.person", "B-verb.weather", "O", "O", "B-noun.Tops", "O"],
    }


def test_brown_counts_a_file_once_beside_its_archive(write, tmp_path):
    text = "\n\n\tThe/at-tl 1/2/cd zz/odd\n" * 10
    write(text, "corpora/brown/ca01")
    with zipfile.ZipFile(tmp_path / "corpora/brown.zip", "w") as archive:
        archive.writestr("brown/ca01", text)
    with pytest.raises(InputError, match=r"en-brown\.map"):
        task("brown", tmp_path)
    write("AT-TL\tDET\nCD\tNUM\n", "taggers/universal_tagset/en-brown.map")
    splits = task("brown", tmp_path)
    assert sizes(splits) == [6, 1, 3]
    assert splits.train[0] == {"tokens": ["The", "1/2", "zz"], "tags": ["DET", "NUM", "X"]}


def tree(word):
    return f"( (S (NP-SBJ (-NONE- *-1) )\n  (VP (CD {word}) (-LRB- -LRB-) ) ))\n"


def test_the_whole_treebank_is_split_by_sections(write, tmp_path):
    for section in range(25):
        write(tree(section), f"parsed/mrg/WSJ/{section:02}/WSJ_{section:02}01.MRG")
    splits = task("wsj", tmp_path)
    assert (splits.name, splits.stand_in, sizes(splits)) == ("wsj", False, [19, 3, 3])
    assert splits.test.to_list() == [{"tokens": [n, "-LRB-"], "tags": ["CD", "-LRB-"]} for n in ("22", "23", "24")]


def test_a_sample_of_the_treebank_is_named_as_one(write, tmp_path):
    write(tree("a") * 10, "wsj_0001.mrg")
    with pytest.warns(UserWarning, match="can't be compared"):
        splits = task("wsj", tmp_path)
    assert (splits.name, splits.stand_in) == ("wsj (stand-in: a sample of 10 sentences)", True)


@pytest.mark.parametrize("names", [("eng.train", "eng.testa", "eng.testb"), ("train.txt", "valid.txt", "test.txt")])
def test_conll2003(write, tmp_path, names):
    for number, name in enumerate(names, 1):
        write(gzip.compress(b"Oslo NNP I-NP I-LOC\nwon VBD I-VP O\n\n" * number), f"{name}.gz")
    splits = task("conll2003", tmp_path)
    assert (sizes(splits), splits.test["tags"][0], splits.metric) == ([1, 2, 3], ["B-LOC", "O"], "f1")
    assert splits.name == "conll2003 (stand-in: a train subset of 1 example, not 14,041)"


def test_sst2_as_glue_has_it(write, tmp_path):
    for name in ("train", "dev"):
        write("sentence\tlabel\nso good \t1\nso bad \t0\n", f"SST-2/{name}.tsv")
    write("index\tsentence\n0\tso so\n", "SST-2/test.tsv")
    with pytest.warns(UserWarning) as caught:
        splits = task("sst2", tmp_path)
    assert "no test split" in str(caught[0].message)
    assert (splits.train["label"][:], splits.test) == (["positive", "negative"], None)


@pytest.mark.parametrize("zipped", [False, True])
def test_another_data_sets_files_are_not_taken_for_the_tasks(write, tmp_path, zipped):
    def add(folder, text):
        files = {
            f"{folder}/{name}.tsv": f"sentence\tlabel\n{text}\t1\nso bad\t0\n" for name in ("train", "dev", "test")
        }
        if zipped:
            with zipfile.ZipFile(tmp_path / f"{folder}.zip", "w") as archive:
                for name, content in files.items():
                    archive.writestr(name, content)
        else:
            for name, content in files.items():
                write(content, name)

    add("SST-2", "so good")
    add("copy", "so good")
    assert task("sst2", tmp_path).train["text"][0] == "so good"
    add("CoLA", "it is grammatical")
    with pytest.raises(InputError, match=r"Both .*CoLA.* and .*SST-2.* could be the task's train\.tsv"):
        task("sst2", tmp_path)


def test_a_more_deeply_nested_copy_is_not_read(write, tmp_path):
    for name in ("train.txt", "valid.txt", "test.txt"):
        write("Oslo I-LOC\nwon O\n", name)
    write(tree("a") * 10, "wsj_0001.mrg")
    for name in ("train.txt", "wsj_0001.mrg"):
        write(gzip.compress(b"cut short" * 100)[:20], f"old/{name}.gz")
    assert sizes(task("conll2003", tmp_path)) == [1, 1, 1]
    assert sizes(task("wsj", tmp_path)) == [6, 1, 3]


def test_snli_from_its_archive(tmp_path):
    rows = [json.dumps({"gold_label": label, "sentence1": "a", "sentence2": "b"}) for label in ("-", "neutral")]
    with zipfile.ZipFile(tmp_path / "snli_1.0.zip", "w") as archive:
        for split in ("train", "dev", "test"):
            archive.writestr(f"snli_1.0/snli_1.0_{split}.jsonl", "\n".join(rows))
            archive.writestr(f"__MACOSX/snli_1.0/._snli_1.0_{split}.jsonl", b"\0")
    for place in (tmp_path, tmp_path / "snli_1.0.zip"):
        assert task("snli", place).test.to_list() == [{"text": "a", "text_pair": "b", "label": "neutral"}]


@pytest.mark.parametrize(
    ("name", "file", "content", "message"),
    [
        ("conll2003", "other", "", r"doesn't hold eng\.train"),
        ("semcor", "SEM.BI", "0\ta DT 0\n1\tb NN\n", "line 2: 'b NN' is not"),
        ("semcor", "SEM.BI", "0\ta DT 0\n", "too few sentences"),
        ("wsj", "wsj_0001.mrg", tree("a")[:-4], "middle of a tree"),
        ("wsj", "wsj_0001.mrg", tree("a") + ")", "line 3"),
        ("wsj", "treebank.zip", "not an archive", "damaged"),
    ],
)
def test_missing_and_damaged_corpora(write, tmp_path, name, file, content, message):
    write(content, file)
    with pytest.raises(InputError, match=message):
        task(name, tmp_path)


@pytest.mark.shared_data
@pytest.mark.parametrize(
    ("name", "expected", "labels", "stand_in"),
    [
        ("conll2003", [14041, 3250, 3453], 9, False),
        ("semcor", [12686, 1410, 6042], 83, False),
        ("brown", [36124, 4014, 17202], 12, False),
        ("wsj", [2465, 274, 1175], 45, True),
        ("sst2", [67349, 872, 1821], 2, False),
        ("snli", [34438, 9842, 9824], 3, True),
    ],
)
def test_the_real_tasks(shared, name, expected, labels, stand_in):
    with warnings.catch_warnings(action="ignore"):
        splits = task(name, shared / "data" / name)
    found = set()
    for dataset in splits.present().values():
        found.update(*dataset["tags"][:]) if splits.kind == "tagging" else found.update(dataset["label"][:])
    assert (sizes(splits), len(found)) == (expected, labels)
    assert splits.stand_in == stand_in == ("stand-in" in splits.name)


@pytest.mark.shared_data
def test_real_conllu(shared):
    dataset = read_dataset(shared / "data/ud-ewt/en_ewt-ud-dev.conllu.gz")
    assert (len(dataset), len(set().union(*dataset["tags"][:]))) == (2001, 17)
