import hub_server
import numpy as np
import pytest
import tiny
import torch
from transformers import pipeline

from modeling_prism import InputError, Predictor, PrismModel, PrismTokenizer, train
from modeling_prism.files.tables import FacetLstm

WORDS = tiny.TEXTS[5].split()


def contextual_facet(hidden_size):
    """The facet, and its states for `WORDS` by torch's own LSTM."""
    torch.manual_seed(1)
    facet, lstm = tiny.word_facet("read", dim=14), torch.nn.LSTM(14, hidden_size, num_layers=2, bidirectional=True)
    states = lstm(torch.from_numpy(facet.embed(WORDS)))[0].detach().numpy()
    facet.lstm = FacetLstm.from_states({name: value.numpy() for name, value in lstm.state_dict().items()}, states)
    return facet, states


def meta_embeddings(model, tokenizer):
    inputs = tokenizer(tiny.TEXTS, padding=True, return_tensors="pt")
    return model.get_input_embeddings()(**inputs)[5].detach().numpy()


def test_a_contextual_facet_gives_its_lstms_states_beside_the_other_facets():
    facet, states = contextual_facet(4)
    model, tokenizer = tiny.build(given=[tiny.piece_facet(), facet], method="concat", facet_norm=None)
    expected = np.hstack([tiny.piece_facet().embed(WORDS), states])
    np.testing.assert_allclose(meta_embeddings(model, tokenizer), expected, atol=1e-5)


def test_wide_states_are_reduced_centred_and_scaled():
    found = meta_embeddings(*tiny.build(given=[contextual_facet(9)[0]], method="average"))
    assert found.shape[1] == 12 and np.abs(found.mean(axis=0)).max() < 1e-3
    assert np.sqrt(np.square(found).sum(axis=1).mean()) == pytest.approx(10, abs=1e-2)


@pytest.mark.parametrize("method", ["prism", "cdme"])
def test_such_a_model_trains_saves_and_predicts_but_does_not_collapse(tmp_path, method):
    model, tokenizer = tiny.build(given=[tiny.piece_facet(), contextual_facet(4)[0]], method=method, facet_dropout=0.1)
    assert not any("contextual" in name for name, _ in model.named_parameters())
    model.train()(**tokenizer("Ana flew", return_tensors="pt"), labels=torch.tensor([[1, 0]])).loss.backward()
    with pytest.raises(InputError, match="contextual facet cannot collapse"):
        model.eval().collapse()
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    assert tiny.prism("export", tmp_path / "model", "--output-dir", tmp_path / "copy") == 0
    tagger = pipeline("token-classification", str(tmp_path / "copy"), ignore_labels=[])
    torch.testing.assert_close(tiny.logits(tagger.model, tokenizer), tiny.logits(model, tokenizer))
    expected = [[word["entity"] for word in words] for words in tagger(tiny.TEXTS)]
    assert [answer["tags"] for answer in Predictor(tmp_path / "copy")(tiny.TEXTS)] == expected


def test_such_a_model_is_pushed_whole(tmp_path, monkeypatch):
    model, tokenizer = tiny.build(given=[contextual_facet(4)[0]])
    with hub_server.serving(hub_server.Handler, tmp_path, monkeypatch) as hub:
        hub.repos, hub.blobs, hub.failures, hub.commits = {}, {}, {}, 0
        model.push_to_hub("me/contextual", token=hub_server.TOKEN)
        pushed = type(model).from_pretrained("me/contextual", token=hub_server.TOKEN)
    assert tiny.logits(pushed, tokenizer).equal(tiny.logits(model, tokenizer))


def test_a_teacher_does_not_cost_a_base_its_lstm(tmp_path):
    facets = [contextual_facet(4)[0]]
    tokenizer = PrismTokenizer.from_facets(facets)
    PrismModel.from_facets(facets, tokenizer).save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    files = {"train_file": tiny.write_conll(tmp_path / "train.conll"), "output_dir": tmp_path / "out"}
    with pytest.raises(InputError, match="takes no teacher"):
        train(**files, model_name_or_path=tmp_path / "base", teacher=tiny.save(tmp_path / "teacher"))
