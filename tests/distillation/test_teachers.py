"""Each kind of teacher against its own library, and what is kept of its work. No prism is trained here."""

import json
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import tiny
import torch
import transformers
from datasets import Dataset
from scipy.special import softmax
from tiny_teachers import SENTENCES, bare_encoder, bert, roberta

from modeling_prism import InputError
from modeling_prism.data.splits import Splits
from modeling_prism.distillation import distill, encoder, states
from modeling_prism.distillation.teachers import FineTunedTeacher, SentenceEncoder, load_with_head

CPU = torch.device("cpu")
TEXTS = list(dict.fromkeys(tuple(words) for words, _ in SENTENCES))
LINES = list(map(" ".join, TEXTS))


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)


def load(folder):
    return load_with_head(folder, folder / "out", CPU)


def best(teacher, texts):
    return [np.array(teacher.task.labels)[logits.argmax(axis=-1)].tolist() for logits in teacher.logits(texts)]


def tagged(count, seed):
    return Dataset.from_list([{"tokens": words, "tags": tags} for words, tags in tiny.sentences(count, seed)])


def distilled(folder, teacher, lines=LINES, *, train=None, validation=None, output="out", **options):
    (folder / "raw.txt").write_text("\n".join(lines))
    splits = None if validation is None else Splits(train, validation, None, "tagging", "gold.conll")
    options = {"facets": [tiny.word_facet()], "token_pattern": r"\S+", "use_cpu": True} | options
    return distill(teacher, folder / "raw.txt", splits, folder / output, **options)


def fitted(folder, teacher, **options):
    return distilled(folder, teacher, train=tagged(40, seed=0), validation=tagged(5, seed=1), **options)


def logits_of(result):
    return np.concatenate(result.soft_labels.targets)


@contextmanager
def counting_texts():
    """Yields a list of the number of texts in each batch that a transformer reads."""
    batches = []

    def count(module, _, output):
        if isinstance(module, transformers.BertModel):
            batches.append(len(output.last_hidden_state))

    with torch.nn.modules.module.register_module_forward_hook(count):
        yield batches


def test_a_long_text_is_tagged_to_its_end_by_each_words_first_piece(tmp_path):
    teacher = load(bert(tmp_path, ["O", "PER", "LOC"]))  # which reads 14 pieces at once
    long, short = best(teacher, [("Oslo", "met", "Ana", "\u200b", "Oslo") * 300, ("Li",)])
    assert long == ["LOC", "O", "PER", "O", "LOC"] * 300 and short == ["PER"]


def test_a_byte_level_teacher_tags_as_its_pipeline_does(tmp_path):
    roberta(tmp_path, transformers.RobertaForTokenClassification, num_labels=5)
    tagger = transformers.pipeline("token-classification", str(tmp_path), ignore_labels=[])
    texts = TEXTS[:20] + [(word, "met", "Ana") for word in "東京Éñ🙂"]
    for words, tags in zip(texts, best(load(tmp_path), texts), strict=True):
        text = " ".join(words)
        pieces = [piece for piece in tagger(text) if piece["end"] > piece["start"]]
        firsts = {piece["start"]: piece["entity"] for piece in reversed(pieces)}  # a character's bytes share a start
        assert tags == [tag for start, tag in sorted(firsts.items()) if f" {text}"[start] == " "]


@pytest.mark.parametrize("pairs", [False, True])
def test_a_classifier_labels_as_its_pipeline_does(tmp_path, pairs):
    teacher = load(bert(tmp_path, ["no", "yes"], "Sequence", num_hidden_layers=1))
    texts = [(" ".join(words[:3]), words[-2])[: 1 + pairs] for words in TEXTS[:30]]
    inputs = [dict(zip(("text", "text_pair"), text, strict=False)) for text in texts]
    expected = transformers.pipeline("text-classification", str(tmp_path))(inputs)
    assert best(teacher, texts) == [each["label"] for each in expected]
    with pytest.warns(UserWarning, match="only the first 14 pieces"):
        teacher.logits([("Ana " * 50,)])


def sentence_model(folder, pooling="mean", dense=False, prompt=None, length=14):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    parts = [modules.Transformer(str(bare_encoder(folder / "bare")), max_seq_length=length)]
    parts += [modules.Pooling(32, pooling), *[modules.Dense(32, 10)] * dense]
    prompts = {"prompts": {"topic": prompt}, "default_prompt_name": "topic"} if prompt else {}
    model = SentenceTransformer(modules=parts, device="cpu", **prompts)
    model.save(str(folder / "sentences"), create_model_card=False)
    return model


def test_a_sentence_encoder_keeps_its_pooling_layers_prompt_and_limit(tmp_path):
    """All share their transformer, their path and their output folder, so none may take another's vectors."""
    for settings in ({}, {"pooling": "max"}, {"dense": True}, {"prompt": "the New "}, {"length": 5}):
        expected = sentence_model(tmp_path, **settings).encode(LINES[:20], normalize_embeddings=True)
        found = SentenceEncoder(tmp_path / "sentences", tmp_path / "out", CPU).vectors(LINES[:20])
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "tags", "text", "expected"),
    [
        (["O", "PER", "LOC"], tiny.TAGS, "Ana Li Oslo", ["B-PER", "I-PER", "B-LOC"]),
        (["O", "N", "V"], ["O", "N", "V"], "Ana met Oslo", ["N", "O", "V"]),
        (["x", "a", "A"], ["X", "a", "A"], "Ana met Oslo", ["a", "X", "A"]),
        (["O", "B-PER", "[PAD]", "I-PER"], ["O", "B-PER"], "Ana met Oslo", ["B-PER", "O", "O"]),
        (["O", "B", "I"], ["O", "B-ENTITY"], "Ana Oslo met", ["B-ENTITY", "I-ENTITY", "O"]),
        (["O", "B-entity", "I-entity"], ["O", "B", "I"], "Ana Oslo met", ["B", "I", "O"]),
    ],
)
def test_the_teachers_tags_take_the_datas_scheme(tmp_path, labels, tags, text, expected):
    validation = Dataset.from_dict({"tokens": [["in"] * len(tags)], "tags": [tags]})
    splits, soft, *_ = distilled(tmp_path, bert(tmp_path / "teacher", labels), [text], validation=validation)
    assert splits.train["tags"][:] == [expected] and splits.name == "raw.txt"
    assert [soft.labels[number] for number in soft.targets[0].argmax(axis=1)] == expected


def test_a_stray_label_among_span_tags_is_o_without_labelled_data(tmp_path):
    teacher = bert(tmp_path / "teacher", ["O", "B-PER", "X", "I-PER"])
    result = distilled(tmp_path, teacher, [f"{person} met Oslo" for person in tiny.PEOPLE])
    assert result.splits.train["tags"][:] == [["B-PER", "O", "O"]] * 4


def test_a_label_that_the_teacher_lacks_is_ruled_out(tmp_path):
    soft = distilled(tmp_path, bert(tmp_path / "teacher", ["O", "B-PER", "I-PER"])).soft_labels
    before = softmax(np.concatenate(soft.targets), axis=1)
    after = softmax(np.concatenate(soft.with_labels(["B-LOC", *soft.labels]).targets), axis=1)
    np.testing.assert_allclose(after, np.pad(before, [(0, 0), (1, 0)]), atol=1e-6)


def test_a_later_run_reads_only_the_new_lines(tmp_path):
    teacher = bare_encoder(tmp_path / "encoder")
    first = fitted(tmp_path, teacher)
    with counting_texts() as batches:
        again = fitted(tmp_path, teacher, lines=[*LINES, "Ken and Ken and Ken"])
    assert batches == [1]
    np.testing.assert_array_equal(logits_of(again)[:-5], logits_of(first))


def change_one_weight(folder):
    model = transformers.AutoModel.from_pretrained(folder)
    model.encoder.layer[0].output.dense.weight.data[3, 5] += 1
    model.save_pretrained(folder)


def change_the_settings(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))


def change_the_tokenizer(folder):
    path = folder / "tokenizer.json"
    path.write_text(path.read_text().replace('"Ana"', '"Anna"'))


@pytest.mark.parametrize("change", [change_one_weight, change_the_settings, change_the_tokenizer])
def test_another_model_with_the_same_input_table_does_not_get_the_cache(tmp_path, monkeypatch, change):
    monkeypatch.setattr(FineTunedTeacher, "max_cpu_steps", 3)
    teacher = bare_encoder(tmp_path / "encoder")
    before = logits_of(fitted(tmp_path, teacher))
    change(teacher)
    after = logits_of(fitted(tmp_path, teacher))
    assert not np.array_equal(after, before)
    np.testing.assert_array_equal(after, logits_of(fitted(tmp_path, teacher, output="new")))


@pytest.mark.parametrize("step", [8, 14], ids=["while fitting", "while labelling"])
def test_a_killed_teacher_goes_on_to_the_same_result(tmp_path, monkeypatch, step):
    monkeypatch.setattr(FineTunedTeacher, "max_cpu_steps", 9)
    monkeypatch.setattr(FineTunedTeacher, "save_steps", 6)
    monkeypatch.setattr(encoder, "_PART_CHARACTERS", 500)
    teacher = bare_encoder(tmp_path / "encoder")
    with counting_texts() as whole:
        expected = fitted(tmp_path, teacher, output="whole")

    def kill(*_):
        if len(killed) == step:
            raise KeyboardInterrupt

    hook = torch.nn.modules.module.register_module_forward_pre_hook
    with counting_texts() as killed, hook(kill), pytest.raises(KeyboardInterrupt):
        fitted(tmp_path, teacher)
    with counting_texts() as resumed:
        found = fitted(tmp_path, teacher)
    assert len(resumed) <= len(whole) - (6 if step == 8 else 9)
    np.testing.assert_array_equal(logits_of(found), logits_of(expected))
    np.testing.assert_array_equal(found.facet.embed(tiny.PEOPLE), expected.facet.embed(tiny.PEOPLE))


@pytest.mark.parametrize("free_bytes", [10_000, 60_000], ids=["while fitting", "while labelling"])
def test_a_full_disk_is_explained_and_the_run_goes_on_later(tmp_path, free_bytes):
    resource = pytest.importorskip("resource")
    teacher = bare_encoder(tmp_path / "encoder")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, limits[1]))
    try:
        with pytest.raises(OSError, match="If the disk is full, free some space"):
            fitted(tmp_path, teacher)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    np.testing.assert_array_equal(
        logits_of(fitted(tmp_path, teacher)), logits_of(fitted(tmp_path, teacher, output="b"))
    )


@pytest.mark.parametrize("for_sentences", [False, True])
def test_use_cpu_keeps_the_teacher_off_the_accelerator(tmp_path, monkeypatch, for_sentences):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    data = Dataset.from_list([{"text": f"Li {verb} Rome", "label": verb} for verb in ("likes", "hates")] * 40)
    teacher = bare_encoder(tmp_path / "encoder", for_sentences=for_sentences)
    options = {"facets": [tiny.word_facet()], "token_pattern": r"\S+", "use_cpu": True}
    result = distill(teacher, None, Splits(data, data, None, "text", "a.csv"), tmp_path / "out", **options)
    assert result.record["metrics"]["eval_accuracy"] == 1


def test_several_gpus_or_processes_do_not_multiply_the_epochs(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setattr(FineTunedTeacher, "max_epochs", 2)
    with counting_texts() as batches:
        fitted(tmp_path, bare_encoder(tmp_path / "encoder"))
    assert batches[:6] == [16, 16, 8] * 2 and batches[6] < 8


def any_tagger(folder, architecture, **settings):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert(folder / "bert", ["O", "PER"]))
    tokenizer.add_tokens(["(", ")"])
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(architecture, vocab_size=len(tokenizer), pad_token_id=0, **settings)
    transformers.AutoModelForTokenClassification.from_config(config).save_pretrained(folder)
    return load(folder)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "albert", "funnel"])
@torch.no_grad()
def test_a_taggers_facet_is_its_middle_layer_for_a_word_in_brackets(architecture, tmp_path):
    sizes, layer = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 4}, 2
    if architecture == "funnel":  # which pools its pieces, and cannot be halved
        sizes, layer = {"d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 8, "block_sizes": [2, 2]}, -1
    teacher = any_tagger(tmp_path, architecture, **sizes)
    model, tokenizer = teacher.encoder.model, teacher.encoder.tokenizer
    for weight in model.parameters():  # as fine-tuning does
        weight += 0.05 * torch.randn_like(weight)
    words = ["Oslo", "Ana", "Oslololo"]
    outputs = [model(**tokenizer(f"( {word} )", return_tensors="pt"), output_hidden_states=True) for word in words]
    expected = [output.hidden_states[layer][0, 2:-2].mean(dim=0) for output in outputs]
    np.testing.assert_allclose(states.word_states(teacher, words), expected, atol=1e-4)


def test_the_facet_takes_repeated_public_words_first_and_lists_them_in_their_public_order(monkeypatch):
    facet = tiny.word_facet(words=["the", "The", "Oslo", "rain", "oslo", "Rain", "Lima"])
    names = tagged(5, seed=0)
    assert states.facet_words([], [facet], names) == ["Oslo", "Lima", "The", "Rain"]
    monkeypatch.setattr(states, "FACET_WORDS", 2)
    assert states.facet_words(["RAIN", "Rain", "Lima", "Zorblat", "Zorblat"], [facet], names) == ["Oslo", "Rain"]


def test_a_line_without_its_tab_among_pairs_is_refused(tmp_path):
    teacher = bert(tmp_path / "teacher", ["no", "yes"], "Sequence")
    with pytest.raises(InputError, match="line 3: the task has pairs"):
        distilled(tmp_path, teacher, ["Ana\tOslo", "Li\tRome", "Ken Lima", "Omar\tCairo"])
