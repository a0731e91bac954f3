"""What release 0.1 measured stays comparable: its output folders, its presets and the paper's experiments."""

import json
import shutil
from pathlib import Path

import pytest
from datasets import Dataset

from modeling_prism.comparison.plan import recipe_of
from modeling_prism.comparison.run import make_plan
from modeling_prism.data.splits import Splits
from modeling_prism.training.fitting import resolved_settings

STORED = Path(__file__).with_name("release_0_1")
PAPER = Path(__file__).parents[2] / "benchmarks" / "paper"
RELEASED = json.loads((STORED / "presets.json").read_text())


def splits_of(kind):
    columns = {
        "tagging": {"tokens": [["Ana", "flew"]] * 2, "tags": [["B-PER", "O"]] * 2},
        "text": {"text": ["a", "b"], "label": ["x", "y"]},
        "pair": {"text": ["a", "b"], "text_pair": ["c", "d"], "label": ["x", "y"]},
    }
    data = Dataset.from_dict({name: column * 1200 for name, column in columns[kind].items()})
    problem_type = "token_classification" if kind == "tagging" else "single_label_classification"
    return Splits(train=data, validation=data, test=None, kind=kind, name=kind, problem_type=problem_type)


@pytest.mark.parametrize("kind", ["tagging", "text", "pair"])
@pytest.mark.parametrize("preset", ["fast-0.1", "accurate-0.1", "paper"])
def test_a_frozen_preset_has_its_released_settings_and_no_later_default(preset, kind):
    recipe, splits = recipe_of({"preset": preset}, seed=1), splits_of(kind)
    assert resolved_settings(splits, recipe) == RELEASED[preset.removesuffix("-0.1")][kind] | {"preset": preset}
    chosen = recipe.preset_for(splits)
    assert not chosen.adapts and not chosen.recase
    assert set(chosen.config) <= set(RELEASED["fast"][kind])
    assert (chosen.tokenizer, chosen.patience) == (({"fallbacks": ()}, 10) if preset == "paper" else ({}, None))
    assert list(recipe.facets_for(splits)) == ["google-bert/bert-base-cased", "FacebookAI/roberta-base"]


@pytest.mark.parametrize("path", sorted(PAPER.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_papers_runs_use_frozen_presets(path):
    presets = {task.settings["preset"] for task in make_plan(config=path).tasks}
    assert presets == {"paper" if path.stem == "preset" else "fast-0.1"}


def test_a_folder_of_that_release_goes_on_with_its_settings(lab):
    shutil.copytree(STORED, lab.folder, dirs_exist_ok=True, ignore=lambda *_: ["words", "pieces"])
    (stored,) = lab.results["runs"]
    lab.settings = {f"{split}_file": STORED / f"{split}.conll" for split in ("train", "validation", "test")}
    lab.settings |= {"facets": [STORED / "words", STORED / "pieces"], "methods": "prism"}
    lab.settings |= {"num_train_epochs": 1, "embedding_dim": 4, "hidden_size": 4}

    assert "1 finished earlier, 1 to do" in lab.compare(seeds=[1, 2]).err
    old, new = lab.results["runs"]
    assert old == stored
    settings = [json.loads((lab.out / run["folder"] / "settings.json").read_text()) for run in (old, new)]
    assert settings[1] == settings[0] | {"seed": 2}
    assert "1 finished earlier, 0 to do" in lab.compare(seeds=1, preset="fast-0.1").err

    assert "0 finished earlier, 1 to do" in lab.compare("--overwrite-output-dir", seeds=1).err
    assert "1 finished earlier, 0 to do" in lab.compare(seeds=1).err
