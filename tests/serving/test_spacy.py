import pickle
import shutil

import pytest
import spacy
import tiny

from modeling_prism import InputError, Predictor

TEXTS = [" ".join(words) for words, _ in tiny.sentences(12)] + [""]


def pipeline(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("prism", config={"model": str(model), **config})
    return nlp


def entities(docs):
    return [[(span.start_char, span.end_char, span.label_) for span in doc.ents] for doc in docs]


@pytest.mark.parametrize("processes", [1, 2])
def test_entities_are_those_of_the_predictor(models, processes):
    answers = Predictor(models["tagging"])(TEXTS)
    expected = [[(each["start"], each["end"], each["entity_group"]) for each in a["entities"]] for a in answers]
    nlp = pipeline(models["tagging"])
    assert any(expected) and entities(nlp.pipe(TEXTS, batch_size=5, n_process=processes)) == expected
    assert entities(map(nlp, TEXTS)) == expected and nlp.pipe_labels["prism"] == ["LOC", "PER"]


def test_entities_grow_to_spacys_tokens_and_leave_earlier_ones(models, tmp_path):
    (tmp_path / "rules.csv").write_text("Jean-Luc,PER\nOslo,LOC\nRome,LOC\nLima,LOC\n")
    nlp = pipeline(models["tagging"], rules=str(tmp_path / "rules.csv"), min_score=1.0)
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "BEAN", "pattern": "Lima"}])
    doc = nlp("Jean-Luc  flew Oslo|Rome , Lima")  # spaCy cuts the first name in three, and keeps Oslo|Rome whole
    found = [(span.text, len(span), span.label_) for span in doc.ents]
    assert found == [("Jean-Luc", 3, "PER"), ("Oslo|Rome", 1, "LOC"), ("Lima", 1, "BEAN")]


def test_plain_tags_go_to_spacys_own_tokens(models):
    doc = pipeline(models["plain tags"])("Jean-Luc flew\n")
    (answer,) = Predictor(models["plain tags"])([["Jean", "-", "Luc", "flew"]])
    assert [token.tag_ for token in doc] == [*answer["tags"], "_SP"] and not doc.ents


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
    nlp.to_disk(tmp_path / "saved")
    expected = entities(nlp.pipe(TEXTS))
    assert expected != entities(pipeline(source).pipe(TEXTS))
    shutil.rmtree(source)

    loaded = spacy.load(tmp_path / "saved")
    loaded.to_disk(tmp_path / "saved")
    from_bytes = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    for each in (loaded, spacy.load(tmp_path / "saved"), from_bytes, pickle.loads(pickle.dumps(from_bytes))):
        assert entities(each.pipe(TEXTS)) == expected
    with pytest.raises(InputError, match="does not exist"):
        pipeline(source)("Ana")


@pytest.mark.integration
def test_it_needs_no_import_of_ours(models):
    code = "import spacy, sys; n = spacy.blank('en'); n.add_pipe('prism', config={'model': sys.argv[1]}); "
    assert tiny.python("-c", code + "print(*n('Ana').cats)", models["text"]) == "a b c\n"
