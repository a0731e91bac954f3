import tracemalloc

import pytest

from modeling_prism import read_dataset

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
        "TOKEN\tNE-COARSE\n# id = 1\nMira\tB-PER\nVoss\tI-PER\nrows\tO\n\nIt\tO\nrains\tO\n",
        "#\tdpa\t[2009]\n1\tMira\tB-PER\tO\n2\tVoss\tI-PER\tO\n3\trows\tO\tO\n\n1\tIt\tO\tO\n2\trains\tO\tO\n",
        "doc_id,sent_id,word,tag\n1,1,Mira,B-PER\n1,1,Voss,I-PER\n1,1,rows,O\n2,1,It,O\n2,1,rains,O\n",
        "word,tag,tag_id,post_id\nMira,B-PER,1,a\nVoss,I-PER,2,a\nrows,O,0,a\nIt,O,0,b\nrains,O,0,b\n",
        "Satz;Wort;NER\n1;Mira;B-PER\n1;Voss;I-PER\n1;rows;O\n2;It;O\n2;rains;O\n",
        "text,tags\nMira Voss rows,\"[np.str_('B-PER'), np.str_('I-PER'), np.str_('O')]\"\nIt rains,['O' 'O']\n",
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
        ("[[\tO\nOslo\tB-X\n]]\tO\n", "[[|Oslo|]]"),
        ("[] NN O\r\nx NN B-X\r\n", "[]|x"),
        ('{" B-creative-work\nx O\n', '{"|x'),
        ('{ O\n" O\nx B-X\n', '{|"|x'),
        ("New Elm\tB-X\n \tO\n\u2028\tO\nof\tO\n", "New Elm| |\u2028|of"),
        ("上 B-X\n  O\n\u3000 O\n下 O\n", "上| |\u3000|下"),
        ("text\tO\nlabel\tO\nnull\tB-X\n", "text|label|null"),
        ("word\tU-X\nno\tO\nyes\tU-Y\n", "word|no|yes"),
        ("form\tX-B\nno\tO\nyes\tY-B\n", "form|no|yes"),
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


def test_words_with_classes_are_not_grouped_by_another_key(read):
    assert read("lesson_id,word,label\n1,cat,easy\n1,lynx,hard\n") == [("cat", "easy"), ("lynx", "hard")]


def test_columns_can_be_chosen_by_number(read, refusal):
    content = "Dogs dog NNS O\nbark bark VBP O\n"
    assert read(content, text_column=2, label_column="3") == [("dog|bark", "NNS|VBP")]
    assert "no column '5'" in refusal(content, label_column=5)
    assert "--text-pair-column" in refusal(content, text_pair_column=2)


def test_of_nested_spans_the_outer_ones_are_read(read):
    assert read("Elm B-ORG B-LOC\nFC I-ORG O\n", "column '2', not from '3'") == [("Elm|FC", "B-ORG|I-ORG")]
    assert read("Elm B-NP B-ORG O\nwon B-VP O O\n") == [("Elm|won", "B-ORG|O")]
    content = "#\thttp://example.org\t[2009]\n1\tElm\tB-ORG\tB-LOC\n2\tFC\tI-ORG\tO\n3\tOslo\tB-LOC\tO\n"
    assert read(content, "column '3', not from '4'") == [("Elm|FC|Oslo", "B-ORG|I-ORG|B-LOC")]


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
    assert read(conllu("1/Go/go/_/VB"), label_column="xpos") == [("Go", "VB")]
    assert "no tags" in refusal(conllu("1/Go/go/_/_"))
    assert "line 4: 9 columns where 10" in refusal(conllu("1/a/a/X/X", "2/b/b/X/X", "3/c/c/X"))


def test_conllu_plus_names_its_columns(read):
    content = "# global.columns = ID FORM UPOS NE\n1\tOslo\tPROPN\tS-LOC\n"
    assert read(content, label_column="ne") == [("Oslo", "B-LOC")]


def test_conllu_with_spaces_or_with_entities_in_misc(read):
    content = "1 Oslo Oslo PROPN _ _ 2 nsubj _ name=B-LOC\n2 won win VERB _ _ 0 root _ SpaceAfter=No\n"
    assert read(content) == [("Oslo|won", "PROPN|VERB")]
    assert read(content.replace(" ", "\t"), label_column="misc") == [("Oslo|won", "B-LOC|O")]


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_span_tags_under_any_name_come_before_parts_of_speech(read, separator):
    content = "word pos phrase_type bio\nOslo NNP B-NP B-LOC\nwon VBD B-VP O\n".replace(" ", separator)
    assert read(content, "from the column 'bio', not from 'phrase_type', 'pos'") == [("Oslo|won", "B-LOC|O")]


def test_passing_over_parts_of_speech_is_told(read):
    assert read("Dogs NNS nsubj\nbark VBP root\n", "column '3', not from '2'") == [("Dogs|bark", "nsubj|root")]


def test_wikiann_loses_its_language(read):
    assert read("en:Oslo\tB-LOC\nen::\tO\n", "'en:', which was removed") == [("Oslo|:", "B-LOC|O")]
    assert read("re:Oslo\tB-LOC\nwon\tO\n") == [("re:Oslo|won", "B-LOC|O")]


def test_label_studio_writes_labels_with_spaces(read):
    content = "-DOCSTART- -X- O\nA -X- _ O\ncook -X- _ B-Job Title\nleft -X- _ O\n"
    assert read(content) == [("A|cook|left", "O|B-Job Title|O")]


def test_odd_span_tags(read, refusal):
    assert read("Oslo B-LOC\nwon _\nit _\n", "'_' was read as O") == [("Oslo|won|it", "B-LOC|O|O")]
    assert "line 2: the tag '_'" in refusal("Oslo B-LOC\nwon _\nit O\n")
    assert "line 2: the tag 'B-LOC,B-ORG' is several" in refusal("in O\nOslo B-LOC,B-ORG\n")
    assert len(read("Oslo B-LOC\nRiga B-Loc\n", "'LOC' and 'Loc' were read as separate")) == 1


def ontonotes(*sentences):
    def row(number, word, pos, entity):
        return f"bc/x_01   0  {number}  {word}  {pos}  (NP*)  -  -  -  Kim  {entity}  (ARG0*)  -\n"

    blocks = ("".join(row(n, *word.split("/")) for n, word in enumerate(text.split())) for text in sentences)
    return "#begin document (bc/x_01); part 000\n" + "\n".join(blocks) + "\n#end document\n"


def test_ontonotes(read, refusal):
    content = ontonotes("New/NNP/(GPE* Elm/NNP/* Bay/NNP/*) won/VBD/*", "Mira/NNP/(PERSON)")
    assert read(content) == [("New|Elm|Bay|won", "B-GPE|I-GPE|I-GPE|O"), ("Mira", "B-PERSON")]
    assert read(content, label_column="pos")[1] == ("Mira", "NNP")
    assert "line 3: the brackets" in refusal(ontonotes("New/NNP/(GPE* Elm/NNP/*", "won/VBD/*"))
    assert "line 2: the brackets" in refusal(ontonotes("Elm/NNP/*)"))
    assert "line 4: its 11th column" in refusal(ontonotes("a/DT/* b/NN/* c/NN/x"))
    assert "skeleton" in refusal(ontonotes("[WORD]/NNP/(GPE)"))


@pytest.mark.parametrize(
    "row",
    [
        "word{0} NNP I-NP B-PER\n",
        "w{0}\tB-PER\n",
        "{0}\tword{0}\tword\tNOUN\tNN\t_\t10\tnsubj\t_\t_\n",
        "nw/wsj/00 0 {0} word{0} NNP (NP*) - - - - (PERSON) -\n",
        "word{0}|NNP|B-PER ",
    ],
    ids=["CoNLL", "two columns", "CoNLL-U", "CoNLL-2012", "word/TAG"],
)
def test_reading_takes_under_ten_times_the_files_size(write, row):
    sentence = "".join(row.format(number) for number in range(1, 16)) + "\n"
    read_dataset(write(sentence * 2))  # what this imports is not counted
    copies = 1_500_000 // len(sentence)  # enough that the buffers of a fixed size count for little
    path = write(sentence * copies)
    tracemalloc.start()
    assert len(read_dataset(path)) == copies
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * path.stat().st_size
