import pytest

MIRA = [("Mira|Voss|rows", "B-PER|I-PER|O"), ("It|rains", "O|O")]


@pytest.mark.parametrize(
    "content",
    [
        "Mira B-PER\nVoss I-PER\nrows O\n\nIt O\nrains O",
        "\n\nMira\tB-PER\t\nVoss \tI-PER \nrows\tO\n\t\n \nIt\tO\nrains\tO\n\n\n",
        "Mira    B-PER\nVoss    I-PER\nrows    O\n\nIt      O\nrains   O\n",
        "Mira\tB-PER\nVoss I-PER\nrows\t\tO\n\nIt\tO\nrains\tO\n",
        "-DOCSTART- -X- O\nMira NNP I-PER\nVoss NNP I-PER\nrows VBZ O\n-DOCSTART- O\nIt PRP O\nrains VBZ O\n",
        "Mira B-NP B-PER\nVoss I-NP I-PER\nrows B-VP O\n\nIt B-NP O\nrains B-VP O\n",
        "0\tMira\tB-PER\n1\tVoss\tI-PER\n2\trows\tO\n\n0\tIt\tO\n1\trains\tO\n",
        "1 Mira B-PER\n2 Voss I-PER\n3 rows O\n1 It O\n2 rains O\n",
        "7 Mira B-PER\n7 Voss I-PER\n7 rows O\n8 It O\n8 rains O\n",
        "s1 Mira B-PER\ns1 Voss I-PER\ns1 rows O\n\ns2 It O\ns2 rains O\n",
        "1\tMira\tB-PER\t-\tkim\n2\tVoss\tI-PER\t-\tkim\n3\trows\tO\t-\t-\n\n1\tIt\tO\t-\t-\n2\trains\tO\t-\t-\n",
        "B-PER\tMira\nI-PER\tVoss\nO\trows\n\nO\tIt\nO\trains\n",
        "# id 1\tdomain=en\nMira _ _ B-PER\nVoss _ _ I-PER\nrows _ _ O\n\n# id = 2\nIt _ _ O\nrains _ _ O\n",
        "# newdoc\nMira B-PER\nVoss I-PER\nrows O\n\n#id=2\nIt O\nrains O\n",
        "word tag\nMira B-PER\nVoss I-PER\nrows O\n\nIt O\nrains O\n",
        "Token\tNER\nMira\tB-PER\nVoss\tI-PER\nrows\tO\n\nIt\tO\nrains\tO\n",
        '"Mira"\t"B-PER"\n"Voss"\t"I-PER"\n"rows"\t"O"\n\n"It"\t"O"\n"rains"\t"O"\n',
        "Mira,B-PER\nVoss,I-PER\nrows,O\n,\nIt,O\nrains,O\n",
        "Sentence #,Word,Tag\nSentence: 1,Mira,B-PER\n,Voss,I-PER\n\n,rows,O\nSentence: 2,It,O\n,rains,O\n",
        "sentence_id;words;labels\n0;Mira;B-PER\n0;Voss;I-PER\n0;rows;O\n1;It;O\n1;rains;O\n",
        "text,labels\nMira Voss rows,B-PER I-PER O\nIt rains,O O\n",
        "Mira Voss rows\tB-PER I-PER O\nIt rains\tO O\n",
        "tokens,tags\n\"['Mira', 'Voss', 'rows']\",\"['B-PER', 'I-PER', 'O']\"\n\"['It', 'rains']\",\"['O', 'O']\"\n",
        "tokens,tags\n['Mira' 'Voss' 'rows'],\"['B-PER' 'I-PER'\n 'O']\"\n['It' 'rains'],['O' 'O']\n",
    ],
)
def test_layouts_of_the_same_sentences(read, content):
    assert read(content) == MIRA


@pytest.mark.parametrize(
    ("content", "tokens"),
    [
        ("#\tO\n1\tO\n#tag\tB-X\n", "#|1|#tag"),
        ("#tag B-X\n# O\n", "#tag|#"),
        ('"\tO\nyes\tB-X\n"\tO\n', '"|yes|"'),
        ('""""\tO\nyes\tB-X\n""""\tO\n', '"|yes|"'),
        ('"yes"\tB-X\nno\tO\n', '"yes"|no'),
        ('word\ttag\n"\tO\nyes\tB-X\n"\tO\n', '"|yes|"'),
        ("[ O\n1 B-X\n] O\n", "[|1|]"),
        ('{ O\n" O\nx B-X\n', '{|"|x'),
        ("New Elm\tB-X\n \tO\n\u2028\tO\nof\tO\n", "New Elm| |\u2028|of"),
        ("上 B-X\n  O\n\u3000 O\n下 O\n", "上| |\u3000|下"),
        ("text\tO\nlabel\tO\nnull\tB-X\n", "text|label|null"),
        (", O\n1,5 B-X\n", ",|1,5"),
    ],
)
def test_odd_tokens_are_kept(read, content, tokens):
    assert [row[0] for row in read(content)] == [tokens]


def test_parts_of_speech_stay_as_they_are(read):
    assert read("# SYM\n5 CD\n\nGo VB\nhome NN\n") == [("#|5", "SYM|CD"), ("Go|home", "VB|NN")]
    assert read("Der,art\nHund,n\n\nDer,art\nBaum,n\n") == [("Der|Hund", "art|n"), ("Der|Baum", "art|n")]
    assert read("text,tags\nThe dog,DT NN\n") == [("The|dog", "DT|NN")]
    assert read("The\tDT\ndog\tNN\n") == [("The|dog", "DT|NN")]


def test_single_words_with_classes_are_not_a_sentence(read):
    assert read("Mira\tfemale\nTam\tmale\nIda\tfemale\n") == [("Mira", "female"), ("Tam", "male"), ("Ida", "female")]
    assert read("很好喝\t1\n太冷了\t0\n") == [("很好喝", "1"), ("太冷了", "0")]


def test_columns_can_be_chosen_by_number(read, refusal):
    content = "Dogs dog NNS O\nbark bark VBP O\n"
    assert read(content, text_column=2, label_column="3") == [("dog|bark", "NNS|VBP")]
    assert "no column '5'" in refusal(content, label_column=5)
    assert "--text-pair-column" in refusal(content, text_pair_column=2)


def test_of_nested_spans_the_outer_ones_are_read(read):
    content = "#\thttp://example.org\t[2009]\n1\tElm\tB-ORG\tB-LOC\n2\tFC\tI-ORG\tO\n3\tOslo\tB-LOC\tO\n"
    assert read(content, "from column 3, not 4") == [("Elm|FC|Oslo", "B-ORG|I-ORG|B-LOC")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Mira\nrows O\nfar O\n", "line 1: 1 column where 2"),
        ("a\tDT\nb\tNN\n\nNew Elm\nc\tNN\n", "line 4: 1 column where 2"),
        ("a O\nb O\nNew Elm B-LOC\n", "line 3: 3 columns where 2"),
        ("a O\n\nb B-PER\nc O\nd PER\n", "line 5: the tag 'PER'"),
        ("word,tag\na,O\nb,B-PER\nc,\n", "line 4: the token 'c' has no tag"),
        ("text,tags\na b,O O\nc d e,B-PER O\n", "line 3: 3 tokens but 2 tags"),
        ("Mira\nrows\n", "found no labels"),
    ],
)
def test_refusals_name_the_line(refusal, content, message):
    assert message in refusal(content)


def test_an_empty_token_and_a_file_without_sentences_warn(read):
    assert read("a\tB-X\n\tO\nb\tO\n", "line 2: skipped 1 empty token") == [("a|b", "B-X|O")]
    assert len(read("a B-X\nb O\n" * 600, "one sentence of 1,200 tokens")) == 1


def conllu(*rows):
    return "# text = x\n" + "".join("\t".join(row.split("/") + ["_"] * 5) + "\n" for row in rows)


def test_conllu_has_words_only(read):
    content = conllu("1-2/im/_/_/_", "1/in/in/ADP/APPR", "2/dem/der/DET/ART", "2.1/ist/sein/AUX/VA", "3/1 000/_/NUM/C")
    assert read(content) == [("in|dem|1 000", "ADP|DET|NUM")]
    assert read(content, label_column="XPOS", text_column="lemma") == [("in|der|_", "APPR|ART|C")]


def test_conllu_without_upos(read, refusal):
    assert read(conllu("1/Go/go/_/VB"), "XPOS") == [("Go", "VB")]
    assert "no tags" in refusal(conllu("1/Go/go/_/_"))
    assert "line 4: 9 columns where 10" in refusal(conllu("1/a/a/X/X", "2/b/b/X/X", "3/c/c/X"))


def test_conllu_plus_names_its_columns(read):
    content = "# global.columns = ID FORM UPOS NE\n1\tOslo\tPROPN\tS-LOC\n"
    assert read(content, label_column="ne") == [("Oslo", "B-LOC")]
