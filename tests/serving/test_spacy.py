import pickle
import random
import shutil
from pathlib import Path

import pytest
import spacy
import tiny
from spacy.tokens import Doc, Span
from spacy.training import Example

from modeling_prism import InputError, Predictor

TEXTS = [" ".join(words) for words, _ in tiny.sentences(12)] + [""]


def pipeline(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("prism", config={"model": str(model), **config})
    return nlp


def entities(docs):
    return [[(span.start_char, span.end_char, span.label_) for span in doc.ents] for doc in docs]


def spans(answers):
    return [[(each["start"], each["end"], each["entity_group"]) for each in a["entities"]] for a in answers]


@pytest.mark.parametrize("processes", [1, 2])
def test_entities_are_those_of_the_predictor(models, processes):
    expected = spans(Predictor(models["tagging"])(TEXTS))
    nlp = pipeline(models["tagging"])
    assert any(expected) and entities(nlp.pipe(TEXTS, batch_size=5, n_process=processes)) == expected
    assert entities(map(nlp, TEXTS)) == expected and nlp.pipe_labels["prism"] == ["LOC", "PER"]


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.csv").write_text("Jean-Luc,PER\nAnna Berg,PER\nOslo,LOC\nRome,LOC\nLima,LOC\n")
    return str(tmp_path / "rules.csv")


@pytest.mark.parametrize("seed", range(5))
def test_entities_are_those_of_the_predictor_wherever_spacy_cuts_the_text(models, seed):
    rng, gaps = (
        random.Random(seed),
        [" ", " ", ";", "|", ",", "/", "-", "(", ".", "\n", "\n\n", "\t", "  ", "\xa0", "'s "],
    )
    texts = ["".join(word + rng.choice(gaps) for word in words) for words, _ in tiny.sentences(20, seed)]
    docs = list(pipeline(models["tagging"]).pipe(texts))
    assert [doc.text for doc in docs] == texts and entities(docs) == spans(Predictor(models["tagging"])(texts))


def test_a_token_with_several_entities_is_split_and_the_sentences_stay(models, rules):
    nlp = pipeline(models["tagging"], rules=rules, min_score=1.0)
    text = "Jean-Luc flew. Anna Berg;Oslo;Rome met. Lima"
    assert not nlp(text).has_annotation("SENT_START")
    nlp.add_pipe("sentencizer", first=True)
    doc = nlp(text)
    assert [span.text for span in doc.ents] == ["Jean-Luc", "Anna Berg", "Oslo", "Rome", "Lima"]
    assert [span.text for span in doc.sents] == ["Jean-Luc flew.", "Anna Berg;Oslo;Rome met.", "Lima"]

    parsed = nlp.get_pipe("prism")(Doc(nlp.vocab, ["Oslo;Rome", "met"], heads=[1, 1], deps=["nsubj", "ROOT"]))
    assert [(token.text, token.dep_, token.head.i) for token in parsed][::2] == [
        ("Oslo", "nsubj", 3),
        ("Rome", "dep", 0),
    ]


def test_earlier_entities_and_blocked_tokens_stay(models, rules):
    nlp = pipeline(models["tagging"], rules=rules, min_score=1.0)
    doc = nlp.make_doc("Rome;Rome met Anna Berg , Oslo and Lima")
    doc.set_ents([Span(doc, 7, 8, "BEAN", kb_id="Q1")], blocked=[doc[3:4], doc[5:6]], default="missing")
    doc = nlp(doc)
    assert [(span.text, span.label_, span.kb_id_) for span in doc.ents] == [
        *[("Rome", "LOC", "")] * 2,
        ("Lima", "BEAN", "Q1"),
    ]
    assert [token.text for token in doc if token.ent_iob_ == "B" and not token.ent_type] == ["Berg", "Oslo"]


def test_evaluate_scores_entities_tags_and_categories(models, rules):
    def scores(nlp, text, **gold):
        return nlp.evaluate([Example.from_dict(nlp.make_doc(text), gold)])

    nlp = pipeline(models["tagging"], rules=rules, min_score=1.0)
    found = scores(nlp, "Oslo met Rome and Ken", entities=[(0, 4, "LOC"), (9, 13, "LOC"), (18, 21, "PER")])
    assert (found["ents_p"], found["ents_r"], found["ents_f"]) == pytest.approx((1, 2 / 3, 0.8))
    nlp = pipeline(models["plain tags"])
    assert scores(nlp, "Ana flew", tags=[nlp("Ana flew")[0].tag_, "WRONG"])["tag_acc"] == 0.5
    best = Predictor(models["text"])("Ana")["label"]
    assert (
        scores(pipeline(models["text"]), "Ana", cats={each: float(each == best) for each in "abc"})["cats_micro_f"] == 1
    )


def test_spacy_load_takes_overrides(models, rules, tmp_path):
    def loaded(**settings):
        return spacy.load(tmp_path / "saved", config={"components": {"prism": settings}})

    pipeline(models["tagging"], rules=rules, min_score=1.0).to_disk(tmp_path / "saved")
    other = tmp_path / "other.csv"
    other.write_text("met,LOC\n")
    Path(rules).write_text("flew,LOC\n")
    for settings, name in (({}, "Oslo"), ({"rules": str(other)}, "met"), ({"rules": rules}, "flew")):
        assert [span.text for span in loaded(**settings)("Oslo met and flew").ents] == [name]
    assert not loaded(rules=None)("Oslo met and flew").ents
    assert list(loaded(model=str(models["text"]), rules=None)("Oslo").cats) == ["a", "b", "c"]
    with pytest.raises(InputError, match="does not exist"):
        loaded(model=str(tmp_path / "missing"))

    loaded(rules=str(other)).to_disk(tmp_path / "saved")
    other.unlink()
    assert [span.text for span in loaded()("Oslo met and flew").ents] == ["met"]


def test_presidio_redacts_what_the_component_and_its_own_patterns_find(models, rules, tmp_path):
    pytest.importorskip("presidio_anonymizer")  # of the integration extra
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import SpacyNlpEngine
    from presidio_anonymizer import AnonymizerEngine

    nlp = pipeline(models["tagging"], rules=rules, min_score=1.0)
    nlp.add_pipe("lemmatizer", config={"mode": "lookup"}).initialize()
    nlp.to_disk(tmp_path / "saved")
    analyzer = AnalyzerEngine(nlp_engine=SpacyNlpEngine([{"lang_code": "en", "model_name": str(tmp_path / "saved")}]))
    text = "Anna Berg;Oslo;paid with 4012 8888 8888 1881"  # no e-mail address, for which Presidio downloads a list
    found = analyzer.analyze(text, language="en")
    assert AnonymizerEngine().anonymize(text, found).text == "<PERSON>;<LOCATION>;paid with <CREDIT_CARD>"
    with_context, without = (
        analyzer.analyze(f"{word} 212-555-0142", "en", ["PHONE_NUMBER"]) for word in ("phones", "at")
    )
    assert with_context[0].score > without[0].score  # its context words need the lemmas


def test_plain_tags_go_to_spacys_own_tokens(models):
    doc = pipeline(models["plain tags"])("Jean-Luc flew\n")
    (answer,) = Predictor(models["plain tags"])([["Jean", "-", "Luc", "flew"]])
    assert [token.tag_ for token in doc] == [*answer["tags"], "_SP"] and not doc.ents
    text = "Ana flew to\n\nOslo met Li\n\nRome"
    tags = [token.tag_ for token in pipeline(models["plain tags"])(text) if not token.is_space]
    assert tags == Predictor(models["plain tags"])(text)["tags"]


def test_categories_hold_every_score(models):
    for model, count in (("text", 3), ("multi-label", 2)):
        answer = Predictor(models[model])(TEXTS[0], top_k=3)
        cats = pipeline(models[model])(TEXTS[0]).cats
        assert list(cats) == ["a", "b", "c"] and len(answer["labels"]) == count
        assert all(cats[each["label"]] == pytest.approx(each["score"], abs=1e-6) for each in answer["labels"])
    assert pipeline(models["regression"])(TEXTS[0]).cats == Predictor(models["regression"])(TEXTS[0])


def test_a_saved_pipeline_needs_neither_the_models_folder_nor_the_rules(models, tmp_path):
    source = shutil.copytree(models["tagging"], tmp_path / "source")
    (source / "rules.csv").write_text("flew,LOC\n")
    nlp = pipeline(source, rules=str(source / "rules.csv"))
    (source / "secrets.json").write_text('"private"')
    nlp.to_disk(tmp_path / "saved")
    assert not list((tmp_path / "saved").rglob("secrets.json")) and b'"private"' not in nlp.to_bytes()
    expected = entities(nlp.pipe(TEXTS))
    assert expected != entities(pipeline(source).pipe(TEXTS))
    shutil.rmtree(source)

    loaded = spacy.load(tmp_path / "saved")
    loaded.to_disk(tmp_path / "saved")
    from_bytes = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    from_disk = spacy.util.load_model_from_config(nlp.config).from_disk(tmp_path / "saved")
    for each in (loaded, from_disk, spacy.load(tmp_path / "saved"), from_bytes, pickle.loads(pickle.dumps(from_bytes))):
        assert entities(each.pipe(TEXTS)) == expected
    with pytest.raises(InputError, match="does not exist"):
        pipeline(source)("Ana")


@pytest.mark.integration
def test_it_needs_no_import_of_ours(models):
    code = "import spacy, sys; n = spacy.blank('en'); n.add_pipe('prism', config={'model': sys.argv[1]}); "
    assert tiny.python("-c", code + "print(*n('Ana').cats)", models["text"]) == "a b c\n"
