import io

import openpyxl
import pytest

TEA = [("warm tea, fine", "pos"), ("cold soup", "neg"), ("a café", "pos")]
BODY = '"warm tea, fine",pos\ncold soup,neg\na café,pos\n'


@pytest.mark.parametrize(
    "content",
    [
        "text,label\n" + BODY,
        BODY,
        " Text , LABEL \n\n" + BODY + ",\n \n",
        "Review Text,Sentiment\n" + BODY,
        'text,label\n"warm tea, fine",pos\ntext,label\ncold soup,neg\na café,pos\n',
        "sep=;\ntext;label;\nwarm tea, fine;pos;\ncold soup;neg;\na café;pos;\n",
        "label|text\npos|warm tea, fine\nneg|cold soup\npos|a café\n",
        'label, text\npos, "warm tea, fine"\nneg, cold soup\npos, a café\n',
        "pos\twarm tea, fine\nneg\tcold soup\npos\ta café\n",
        "warm tea, fine \tpos\n\ncold soup \tneg\na café \tpos",
        '"text"\t"label"\n"1"\t"warm tea, fine"\t"pos"\n"2"\t"cold soup"\t"neg"\n"3"\t"a café"\t"pos"\n',
        ',text,,label\n0,"warm tea, fine",,pos\n1,cold soup,,neg\n2,a café,,pos\n',
        "0,1\n" + BODY,
        "```csv\ntext,label\n" + BODY + "```\n",
        "Kommentar;Kategorie\nwarm tea, fine;pos\ncold soup;neg\na café;pos\n",
        "| text | label |\n|:---|---|\n| warm tea, fine | pos |\n| cold soup | neg |\n| a café | pos |\n",
        '"__label__pos warm tea, fine"\n__label__neg cold soup\n__label__pos a café\n',
        "__label__pos warm tea, fine\ncold soup __label__neg\n__label__pos\ta café\n",
    ],
)
def test_layouts_of_the_same_rows(read, content):
    assert read(content) == TEA


def test_a_title_and_a_row_of_totals_are_skipped_with_a_warning(read):
    assert read("My reviews\nExported:,2024\n\ntext,label\n" + BODY, "lines 1, 2: skipped as a title") == TEA
    assert read("text,label\na,1\nb,1\nTotal,2\n", "line 4: skipped as a row of totals") == [("a", "1"), ("b", "1")]
    assert read("text,label\na,1\ntotal,1\n") == [("a", "1"), ("total", "1")]


def test_unusual_columns_are_guessed_aloud_or_asked_for(read, refusal):
    assert read("Satz,Klasse\n" + BODY * 2, "--label-column 'Klasse' --text-column 'Satz'") == TEA * 2
    assert read("Satz,Klasse\n" + BODY, "--label-column 'Klasse'") == TEA
    content = "Satz,Klasse,Quelle\n" + BODY.replace("\n", ",web\n")
    assert "Set --label-column to one of: 'Satz', 'Klasse', 'Quelle'" in refusal(content)
    assert read(content, text_column="satz", label_column="Klasse") == TEA
    assert read(content, text_column=1, label_column=2) == TEA
    assert "no column 'Thema'" in refusal(content, text_column="Satz", label_column="Thema")
    assert "chosen twice" in refusal(content, text_column="Satz", label_column="Satz")


def test_two_likely_label_columns_stop_the_run(read, refusal):
    content = "text,category,sentiment\ntea,food,pos\n"
    assert "--label-column category or --label-column sentiment" in refusal(content)
    assert read(content, label_column="sentiment") == [("tea", "pos")]
    assert "--label-column class or --label-column topic" in refusal("text,class,topic\ntea,1,food\nbus,2,travel\n")


def test_numbers_beside_their_names_are_one_reading(read):
    rows = "warm tea,1,food\na bun,1,food\nthe bus,2,travel\n"
    expected = [("warm tea", "1"), ("a bun", "1"), ("the bus", "2")]
    assert read(f"text,class,topic\n{rows}", "not from 'topic'") == read(rows, "--label-column '2'") == expected


def test_a_column_that_never_changes_is_not_the_labels(read):
    content = "text,toxicity,lang\n" + "tea,0.12,en\nbun,0.7,en\n" * 5
    assert read(content, "'toxicity'") == [("tea", 0.12), ("bun", 0.7)] * 5


def test_a_column_named_price_is_not_chosen_unless_it_has_numbers(refusal):
    assert "Set --label-column to one of" in refusal("text,food,price\n" + "tea,yes,no\nbun,no,no\nbus,no,yes\n" * 4)


def test_confidences_beside_the_labels_are_not_probabilities(read):
    content = "text,airline_sentiment,sentiment_confidence,reason_confidence\nlate,bad,0.9,0.7\nfine,good,1,0.6\n"
    assert read(content, "'airline_sentiment'") == [("late", "bad"), ("fine", "good")]


def test_a_sentences_number_is_not_its_text(read):
    content = "Sentence #,Sentence,Tag\nSentence: 1,Ana left,\"['B-per', 'O']\"\n"
    assert read(content) == [("Ana|left", "B-per|O")]


def test_stray_quotes_that_make_valid_csv_are_told(read):
    content = 'text,label\n"Never,0\ncalm,1\nagain",0\ngood,1\n'
    assert read(content, "line 2: a quoted text runs over lines")[0] == ("Never,0\ncalm,1\nagain", "0")


def test_a_first_row_of_data_is_not_a_header(read):
    assert read("review\tpos\nso cold\tneg\nso warm\tpos\n")[0] == ("review", "pos")
    assert read("good tea\tpos\ncold soup\tneg\n")[0] == ("good tea", "pos")


@pytest.mark.parametrize("header", ["premise\thypothesis\tlabel\n", "question1\tquestion2\tis_duplicate\n", ""])
def test_pairs(read, header):
    rows = [("a cat sleeps", "a cat runs", "0"), ("he rows", "he is afloat", "1"), ("it rains", "it is wet", "1")]
    assert read(header + "".join("\t".join(row) + "\n" for row in rows)) == rows


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\tlabel\n"Never\t0\ncalm\t1\nagain"\t0\n', ['"Never', "calm", 'again"']),
        ('text\tlabel\n"Yes"\t0\nhe said "no"\t1\n', ['"Yes"', 'he said "no"']),
        ('text,label\n"Brisk" is it,0\ncalm,1\n', ['"Brisk" is it', "calm"]),
        ('text,label\n"warm, good\ntea",1\ncalm,0\n', ["warm, good\ntea", "calm"]),
        ('"two\n\nlines"\t1\nso calm\t0\n"a ""b"""\t0\n', ["two\n\nlines", "so calm", 'a "b"']),
        ('text\tlabel\n"a\tb"\t1\n"c\td"\t0\n', ["a\tb", "c\td"]),
        ('text\tlabel\n"Yes."\t1\ncalm\t0\n', ['"Yes."', "calm"]),
        ('text\tlabel\n"Yes, sir"\t1\ncalm\t0\n', ["Yes, sir", "calm"]),
        ("text,label\n" + "long " * 40000 + 'text,1\n"a",0\n', ["long " * 40000 + "text", "a"]),
    ],
    ids=range(9),
)
def test_quotes_are_quoting_only_where_a_writer_would_put_them(read, content, texts):
    assert [text for text, _ in read(content)] == texts


def test_labels_are_strings_as_written(read):
    assert read("text,label\nnull,NA\nnan,None\n007,01\n") == [("null", "NA"), ("nan", "None"), ("007", "01")]
    assert read("text,label\ngood,+\nbad,-\n") == [("good", "+"), ("bad", "-")]
    assert read("text,label\ngood,1.0\nbad,-1.0\n") == [("good", "1"), ("bad", "-1")]
    assert read("text,label\ngood,[a]\nbad,[b]\n") == [("good", "[a]"), ("bad", "[b]")]


def test_doubtful_rows_warn(read):
    rows = read("text,label\na,1\n,0\nb,\n", "line 4: 1 row with no label was skipped", "line 3: no text")
    assert rows == [("a", "1"), ("", "0")]
    assert len(read("text,label\na,pos\nb,pos\nc,Pos\n", "line 4: the labels 'pos' and 'Pos'")) == 3
    assert len(read("text,label\n" + "a,1\nb,0\n" * 3 + "c,n/a\n", "line 8: the label 'n/a'")) == 7
    assert len(read("text,label\n" + "".join(f"a,c{n}\n" for n in range(60)), "60 different labels")) == 60


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\n"two\nlines",1\nslow, cold,0\n', "line 4: 3 fields where 2"),
        ("text\tlabel\na\t1\nb\n", "line 3: 1 field where 2"),
        ('text,label\na,1\n"open, b,0\nc,1\n', "line 3: a quoted text doesn't end"),
        ('"text","label"\n"a","1"\n"b,"0"\n', "line 3: a quoted text doesn't end"),
        ("text,label\na,food\nb,price\nc,food|price\n", "line 4: 2 labels on one row"),
        ("text,labels\na,['x']\nb,\"['x', 'y']\"\n", "line 3: 2 labels on one row"),
        ("__label__a x\ny __label__a __label__b\n", "line 2: 2 labels on one row"),
        ("text,label\na,food\nc,food#price\n", "may be one class, or several"),
        ('text,label\na,x\nb,"{""choices"":[""x"",""y""]}"\n', "line 3: 2 labels on one row"),
        ("text,label;;\na,x;;\nb,y;;\n", "line 1: the columns are separated by commas, but"),
        ("text,label\na,-1\nb,-1\n", "every label is -1"),
        ("When it rained, we all left\nIf you can, do come too\nAs he said, it was late\n", "holds the labels"),
        ("text,label,label\na,1,0\n", "more than one column is named 'label'"),
        ("id,text\n1,a b\n2,c d\n", "which column holds the labels"),
        ("text,label\na,\nb,\n", "every row has no label"),
        ("text,label\n,1\n,0\n", "every text is empty"),
        ("text,label\n", "no rows"),
    ],
)
def test_refusals(refusal, content, message):
    assert message in refusal(content)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def test_xlsx(read, refusal):
    rows = [["Survey"], [], [None, "Text", "Label"], [None, 12, 1], [None, "b", 0.0], [], [None, "c", "#N/A"]]
    content = workbook(notes=[["Read me", "first"]], data=rows)
    warned = ("the sheet 'data', not 'notes'", "row 1: skipped as a title", "row 7: 1 row with no label")
    assert read(content, *warned) == [("12", "1"), ("b", "0")]
    assert "no sheet with data" in refusal(workbook(empty=[]))


def test_labels_among_other_notes(read, refusal):
    cola = "gj04\t1\t\tWe left early.\ngj04\t0\t*\tThey drank the pub.\nks08\t1\t\tIt is late.\n"
    tweets = "".join(f"{n % 2 * 4},Mon Apr 06 22:19:4{n // 2} PDT 2009,NO_QUERY,so late {n}\n" for n in range(12))
    airlines = "airline,airline_sentiment,text\nVA,good,on time\nVA,bad,so late\n"
    assert "Set --label-column to one of" in refusal(cola)
    assert [label for _, label in read(cola, "--text-column '4'", label_column=2)] == ["1", "0", "1"]
    assert read(tweets, "--label-column '1' --text-column '4'")[1] == ("so late 1", "4")
    assert read(airlines, "'airline_sentiment'") == [("on time", "good"), ("so late", "bad")]


def test_what_may_have_been_meant_otherwise_is_told(read):
    content = "question,answer,label\nWho?,Me.,1\n"
    assert read(content, "'answer' was not read") == [("Who?", "1")]
    assert read(content, text_pair_column="answer") == [("Who?", "Me.", "1")]
    assert len(read("text,label\na,0\nb,1\nc,2\nd,-1\n", "line 5: the label -1")) == 4
    assert len(read('text,label\na,Arts\nb,"Arts, Culture"\nc,C\nd,C#\n')) == 4
