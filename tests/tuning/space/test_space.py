import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from adtune.errors import InputError
from adtune.settings import KEYS, Settings
from adtune.tasks import TASKS
from adtune.tuning.search.sampler import Sampler
from adtune.tuning.space.files import MAX_BYTES, load_space, shipped_spaces, with_overrides
from adtune.tuning.space.syntax import parse_dimensions, written
from adtune.tuning.space.validation import checked_points, idle_keys, with_possible_depths

MIXED = """
batch_size: 4
model:
  - cnn3d: {depth: [2, 3]}
  - cnn2d: {depth: 6, batch_size: 16}
"""
DOCS = Path(__file__).parents[3] / "docs" / "search-spaces.md"


@pytest.fixture
def space_of(tmp_path):
    def load(text, task="ad_nc", **overrides):
        path = tmp_path / "space.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_space(path, task, overrides)

    return load


def test_a_choice_brings_its_own_parameters_and_overrides_the_top_level(space_of):
    assert space_of(MIXED).grid(10) == [
        {"model": "cnn3d", "depth": 2, "batch_size": 4},
        {"model": "cnn3d", "depth": 3, "batch_size": 4},
        {"model": "cnn2d", "depth": 6, "batch_size": 16},
    ]
    assert space_of(MIXED).grid(2) is None


def test_widths_may_be_written_as_a_list_inside_the_list_of_choices(space_of):
    choices = space_of("dense: [[100, 30], [50], []]").grid(10)
    assert choices == [{"dense": "100-30"}, {"dense": "50"}, {"dense": "none"}]


def test_a_key_without_effect_does_not_multiply_the_grid(space_of):
    space = space_of("sigma: [0.5, 1]\nfilter: [none, gaussian]\nzoom_range: 0.2")
    points = space.grid(10)
    assert points == [
        {"filter": "none"},
        {"filter": "gaussian", "sigma": 0.5},
        {"filter": "gaussian", "sigma": 1},
    ]
    assert idle_keys(space, points) == ["zoom_range"]


def test_set_overrides_a_key_under_every_choice(space_of):
    points = space_of(MIXED, depth="[1, 2]", batch_size="8").grid(10)
    assert [(point["depth"], point["batch_size"]) for point in points] == [(1, 8), (2, 8), (1, 8), (2, 8)]


def test_setting_a_choice_keeps_its_parameters(space_of):
    assert space_of(MIXED, model="cnn2d").grid(10) == [{"model": "cnn2d", "depth": 6, "batch_size": 16}]


def test_a_task_replaces_keys_and_the_budget(space_of):
    text = "depth: 3\ntrials: 5\ntasks:\n  mci_nc: {depth: 4, trials: 7}"
    assert [(space_of(text, task).grid(1), space_of(text, task).trials) for task in ("ad_nc", "mci_nc")] == [
        ([{"depth": 3}], 5),
        ([{"depth": 4}], 7),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "learning_rate: 0.001\nepochs: 10\nfilter: [none, box]",
        "Learning_Rate:\xa01e-3\r\nepochs: 010\r\nfilter: [None, BOX]\r\n",
        "\ufeff---\n# note\nlearning_rate: [1E-03]\n\nepochs: '10'\nfilter:\n- none\n- box:\n",
        '{"learning_rate": 0.001, "epochs": 10.0, "filter": ["none", "box"]}'.encode("utf-16"),
    ],
)
def test_spellings_of_one_space(space_of, text):
    assert written(space_of(text).dimensions) == {
        "learning_rate": 0.001,
        "epochs": 10,
        "filter": ["none", "box"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learnin_rate: 1", "Did you mean 'learning_rate'"),
        ("first_trial: []", "Did you mean 'first_trials'"),
        ("filter: gausian", "Did you mean 'gaussian'"),
        ("filter: [{gaussian: {sigm: 1}}]", "Did you mean 'sigma'"),
        ("tasks: {ad_cn: {depth: 3}}", "Unknown task 'ad_cn'"),
        ("tasks: {mci_nc: {depht: 3}}", "Did you mean 'depth'"),
        ("depth: 3\nepochs: 2\ndepth: 4", "Line 3 gives 'depth' a second time"),
        ("depth: 3\nDepth: 4", "has a key twice"),
        ("depth: [3, 3]", "lists '3' twice"),
        ("depth: []", "empty list"),
        ("depth:", "needs a value"),
        ("depth: 2.5", "whole number"),
        ("dropout: .nan", "must be a number"),
        ("dropout: [0,5]", "from 0 to 0.95"),
        ("dropout: {low: 0.5, high: 0.1}", "Swap them"),
        ("dropout: {low: 0, high: 0.5, log: true}", "above 0"),
        ("dropout: {low:0, high:0.5}", "space after each colon"),
        ("dropout: {min: 0, max: 0.5}", "low: 1, high: 9"),
        ("filter: {low: 1, high: 2}", "cannot have a range"),
        ("depth:\n\t- 3", "spaces, not tabs"),
        ("depth: [3, 4", "not valid YAML"),
        ("depth: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "must be keys with values"),
        (b"\xff\x00\x01", "not YAML text"),
        ("trials: 0", "'trials' must be a whole number"),
        ("model: [{cnn3d: {model: cnn2d}}]", "circle"),
        ("model: [{cnn3d: {epochs: 1}}]\noptimiser: [{sgd: {epochs: 2}}]", "both 'model' and 'optimiser'"),
        pytest.param("depth: " + "[" * 100_000, "nested at most", id="deep"),
        pytest.param("#" * (MAX_BYTES + 1), "at most 256 kB", id="large"),
        ("depth: &a [*a]", "at most 20000 values"),
        pytest.param(
            "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)),
            "at most 20000 values",
            id="aliases",
        ),
    ],
)
def test_refusals_name_the_file_and_the_cause(space_of, text, message):
    with pytest.raises(InputError, match=rf"space\.yaml: .*{re.escape(message)}"):
        space_of(text)


def test_an_unknown_space_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'default'"):
        load_space("defualt", "ad_nc")


@pytest.mark.parametrize("depth", ["[2, 9]", "{low: 2, high: 9}"])
def test_an_impossible_depth_is_refused(space_of, depth):
    space = space_of(f"depth: {depth}\ndropout: {{low: 0, high: 0.5}}")
    with pytest.raises(InputError, match=r"depth of 9 is impossible.*at most 3"):
        checked_points(space, (16, 19, 14), 2)


def test_depths_adapt_to_a_small_grid_under_each_model(space_of):
    text = "model: [{cnn3d: {depth: [4, 5]}}, {cnn2d: {depth: [2, 5]}}]"
    space = with_possible_depths(space_of(text), (16, 19, 14), 2)
    assert [point["depth"] for point in space.grid(9)] == [3, 2, 5]


@pytest.mark.parametrize("name", shipped_spaces())
def test_shipped_spaces_run_at_full_size(name):
    for task in TASKS if name.startswith("paper") else ["ad_mci_nc"]:
        space = load_space(name, task)
        assert idle_keys(space, checked_points(space, (79, 95, 69), len(TASKS[task].classes))) == []


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(shipped_spaces())), st.integers(0, 1000))
def test_draws_are_valid_and_a_space_survives_being_written(name, seed):
    space = load_space(name, "mci_nc")
    params = space.draw(random.Random(seed))
    assert {key: KEYS[key].check(value) for key, value in params.items()} == params
    assert parse_dimensions(written(space.dimensions)) == space.dimensions


def test_the_docs_list_every_key_as_it_is():
    rows = re.findall(
        r"^\| `(\w+)` \| (.*?) \| `(.*?)` \| (.*?) \| (.*?) ?\|$", DOCS.read_text("utf-8"), re.MULTILINE
    )
    assert [row[0] for row in rows] == list(KEYS)
    for name, values, default, meaning, only_with in rows:
        key = KEYS[name]
        assert (key.check(default), meaning) == (key.default, key.meaning)
        assert re.findall(r"`(\w+)`", only_with) == (
            [key.only_with[0], *key.only_with[1]] if key.only_with else []
        )
        if key.options:
            assert tuple(re.findall(r"`(\w+)`", values)) == key.options
        elif key.kind != "text":
            assert f"{key.low:g} to {key.high:g}" in values


def test_the_docs_name_every_shipped_space_and_their_examples_run(space_of):
    text = DOCS.read_text("utf-8")
    assert [name for name in shipped_spaces() if f"| `{name}` |" not in text] == []
    examples = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        assert yaml.safe_load(example)
        assert Settings.from_params(checked_points(space_of(example), (79, 95, 69), 2)[0])


@pytest.mark.parametrize("name", shipped_spaces())
@pytest.mark.parametrize(
    "overrides", [{}, {"epochs": 2}, {"filter": ["box", "gaussian"], "dense": [32, "none"]}]
)
def test_a_stored_definition_gives_the_trials_of_the_space_that_it_came_from(name, overrides):
    space = load_space(name, "ad_nc", overrides)
    stored = json.loads(json.dumps(written(space.dimensions)))
    again = with_overrides(replace(space, dimensions=parse_dimensions(stored)), overrides)
    assert written(again.dimensions) == stored
    samplers = [Sampler(each, seed=0, trials=3) for each in (space, again)]
    first, second = ([sampler.ask() for _ in range(20)] for sampler in samplers)
    assert first == second
