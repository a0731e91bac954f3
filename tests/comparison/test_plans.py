import re
from pathlib import Path

import pytest
import tiny

from modeling_prism import InputError
from modeling_prism.comparison.experiment import make_experiment
from modeling_prism.comparison.trials import Inputs

ROOT = Path(__file__).parents[2]
CONFIG = """\
tasks:
  - {name: pairs, train_file: pairs.csv, test_file: pairs.csv}
  - name: sentiment
    task: sst2
    data_dir: sst2
    settings: {learning_rate: 2e-2}
facet_sets:
  one: &one [words]
  two: [*one, "./pieces,name=letters"]
methods:
  - single
  - {method: prism, name: loose, projection: orthogonal, settings: {beta: 1e-3}}
seeds: [7]
settings: {num_train_epochs: 1, learning_rate: 1e-2, embedding_dim: 12, hidden_size: 4, facet_norm: none}
"""


@pytest.fixture
def config(lab):
    tiny.write_csv(lab.folder / "pairs.csv", 24, pairs=True)
    (lab.folder / "sst2").mkdir()
    for split in ("train", "dev", "test"):
        lines = (
            f"{who} {verb} Oslo\t{label}\n" for who in tiny.PEOPLE for label, verb in enumerate(["hates", "likes"])
        )
        (lab.folder / "sst2" / f"sentiment-{split}").write_text("".join(lines))
    (lab.folder / "experiment.yaml").write_text(CONFIG)
    return lab.folder / "experiment.yaml"


def test_a_file_runs_several_tasks_and_facet_sets_and_a_stand_in_is_always_named(lab, config):
    with pytest.warns(UserWarning, match="stand-in"):
        printed = lab.command("--config", config, "--jobs", 1)
    assert printed.status == 0, printed.err
    stand_in = "sentiment (stand-in: a train subset of 10 examples, not 67,349)"
    models = ["words alone", "letters alone", "loose on one", "loose on two"]
    assert [(run["task"], run["model"], run["seed"]) for run in lab.results["runs"]] == [
        (task, model, 7) for task in ("pairs", stand_in) for model in models
    ]
    assert [task["stand_in"] for task in lab.results["tasks"]] == [False, True]
    for text in (printed.out, lab.report):
        assert text.count("sentiment") == text.count(stand_in) > 0


@pytest.mark.filterwarnings("ignore:This is a stand-in")
def test_a_methods_settings_come_before_flags_and_those_before_the_files(lab, config):
    def settings(**flags):
        trials = Inputs(make_experiment(config=config, **flags), lab.out).trials
        return [tuple(trials[row].fingerprint[name] for name in ("learning_rate", "beta", "seed")) for row in (0, -1)]

    assert settings() == [(0.01, 0.5, 7), (0.02, 0.001, 7)]
    assert settings(learning_rate=0.5, beta=0.1, seeds=[3]) == [(0.5, 0.1, 3), (0.5, 0.001, 3)]


def test_numbers_stand_for_text_as_they_are_written(config):
    config.write_text("tasks: [{name: 2024, train_file: pairs.csv, label_column: 3}]\nwords: [007, 1984, no, 12:30]")
    experiment = make_experiment(config=config)
    assert (experiment.tasks[0].name, experiment.tasks[0].source.label_column) == ("2024", "3")
    assert experiment.words == ["007", "1984", "no", "12:30"]


def test_a_benchmark_that_ignores_the_data_dir_is_a_warning(lab, config):
    config.write_text(CONFIG.replace("    data_dir: sst2\n", ""))
    with pytest.warns(UserWarning, match="sst2 is downloaded"):
        make_experiment(config=config, data_dir=lab.folder)


def test_one_model_under_two_names_is_a_warning(config):
    config.write_text(CONFIG.replace('[*one, "./pieces,name=letters"]', "*one"))
    experiment = make_experiment(config=config)
    with pytest.warns(UserWarning, match="'loose on two' is left out: it is the same as 'loose on one'"):
        variants = experiment.variants({"one": ["words"], "two": ["words"]})
    assert [variant.name for variant in variants] == ["words alone", "loose on one"]


def test_projections_multiply_only_the_prism_and_facets_of_one_name_are_told_apart(lab):
    tiny.word_facet(seed=5).save(lab.folder / "other")
    lab.settings["facets"] = [lab.folder / "words", lab.folder / "other"]
    experiment = make_experiment(
        **lab.settings, methods=["single", "dme", "prism", "dme"], projections=["none", "orthogonal"]
    )
    trials = Inputs(experiment, lab.out).trials
    assert len({trial.folder for trial in trials}) == 15
    assert [(trial.variant.name, trial.variant.flags({}, 1).config.get("projection")) for trial in trials[:5]] == [
        ("words alone", None),
        ("words-2 alone", None),
        ("dme", None),
        ("prism (no projection)", "none"),
        ("prism", "orthogonal"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds:", "seed:", "yaml: Unknown key 'seed'"),
        ("seeds: [7]", "seeds: [7, 7]", "The seed 7 is given twice"),
        ("seeds: [7]", "seeds: []", "yaml, under `seeds`: a list is empty"),
        ("seeds: [7]", "methods: dme", "yaml: methods is given twice, first on line 10"),
        ("seeds: [7]", "words: [1.50]", "yaml, under `words`: text is needed, not 1.5"),
        ("seeds: [7]", "projections: [round]", "Unknown projection 'round'"),
        ("- single", "- singel", "yaml, under `methods`: Unknown method 'singel'"),
        ("method: prism", "method: dme", "under `methods`: Only a prism has a choice of projection"),
        ("method: prism, ", "", "under `methods`: an entry names no method"),
        ("prism, name: loose, projection: orthogonal", "tfidf", "under `methods`: tfidf chooses its own settings"),
        ("beta: 1e-3", "beta: 3", "under `methods`: beta must be"),
        ("beta: 1e-3", "seed: 3", "under `methods`: seed is not a setting of a comparison"),
        ("learning_rate: 2e-2", "lerning_rate: 1", "under `tasks`: There is no setting lerning_rate. Did you mean"),
        ("learning_rate: 2e-2", "weight_decay: some", "under `tasks`: weight_decay must be a number"),
        ("learning_rate: 2e-2", "bf16: no", "under `tasks`: bf16 must be true or false"),
        ("beta: 1e-3", "lr_scheduler_kwargs: {1: 2, a: 3}", "under `methods`: this is not valid"),
        ("hidden_size: 4", "hidden_size: [4]", "under `settings`: hidden_size"),
        ("    task: sst2", "   task: sst2", "yaml: this is not valid .*line 4"),
        ("test_file: pairs.csv", "test_file: nope.csv", "nope.csv"),
        (
            "name: sentiment\n    task: sst2\n    data_dir: sst2",
            "{name: pairs, train_file: pairs.csv}\n  - task: x",
            "Two tasks",
        ),
        ("./pieces", "./peices", "peices does not exist. Did you mean"),
        ("[words]", "[words, ./words]", "The facet .* is listed twice"),
    ],
)
@pytest.mark.filterwarnings("ignore:This is a stand-in")
def test_a_mistake_in_the_file_is_named(lab, config, old, new, message):
    assert old in CONFIG
    config.write_text(CONFIG.replace(old, new))
    with pytest.raises(InputError, match=message):
        Inputs(make_experiment(config=config), lab.out)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"methods": "best"}, "Unknown method 'best'"),
        ({"methods": "average", "projections": "none"}, "Add prism to the methods"),
        ({"methods": ["prism", "tfidf"]}, "tfidf is for texts"),
        ({"method": "dme"}, "--methods"),
        ({"seed": 1}, "--seeds"),
        ({"seeds": -1}, "A seed must be"),
        ({"jobs": 0}, "--jobs must be"),
        ({"push_to_hub": "true"}, "keeps no models"),
        ({"metric_for_best_model": "macro_f1"}, "Unknown metric"),
        ({"train_file": None}, "no training split"),
        ({"config": "nope.yaml"}, "nope.yaml does not exist"),
        ({"config": ROOT / "benchmarks/paper/table1.yaml"}, "lists its own tasks"),
        ({"epochs": 3}, "See `prism compare --help`"),
    ],
)
def test_a_mistake_in_the_flags_stops_before_anything_is_written(lab, flags, message):
    printed = lab.compare(**flags)
    assert (printed.status, printed.out) == (2, "")
    assert message in printed.err
    assert not lab.out.exists()


@pytest.mark.parametrize(
    ("table", "runs"),
    [("table1", 72), ("table1_rate", 18), ("table2", 30), ("table3", 108), ("figure3", 2), ("preset", 1)],
)
def test_the_papers_files_plan_the_runs_that_the_manual_counts(tmp_path, table, runs):
    experiment = make_experiment(config=ROOT / f"benchmarks/paper/{table}.yaml", data_dir=tmp_path)
    assert len(experiment.tasks) * len(experiment.variants(experiment.facet_sets)) * len(experiment.seeds) == runs
    assert all(Path(task.source.data_dir).parent == tmp_path for task in experiment.tasks)
    assert re.search(
        rf"`{table}.yaml` \|.*\| {runs} \|", (ROOT / "benchmarks/paper/README.md").read_text(encoding="utf-8")
    )


def test_raw_test_texts_are_cut_with_the_pattern_that_fits_the_training_data(lab):
    with lab.settings["train_file"].open("a") as file:
        file.write("\nOslo B-LOC\n- O\nbased O\n" * 40)
    raw = lab.folder / "raw.jsonl"
    raw.write_text('{"text": "Oslo-based", "label": [[0, 4, "LOC"]]}\n')
    experiment = make_experiment(**lab.settings | {"test_file": raw})
    (task,) = Inputs(experiment, lab.out).tasks
    assert task.dataset("test")[0] == {"tokens": ["Oslo", "-", "based"], "tags": ["B-LOC", "O", "O"]}
