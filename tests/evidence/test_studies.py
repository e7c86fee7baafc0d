"""The two studies, run small."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import torch
from scipy.special import expit
from torch import nn

from sevscore_training.studies import baselines, stack
from sevscore_training.studies.simulate import simulate


def cells(text):
    """The Markdown tables' rows by their first cell, each with its cells' first words."""
    rows = [line.strip("| ").split("|") for line in text.replace("−", "-").splitlines() if line.startswith("|")]
    return {name.strip(): [cell.split()[0].rstrip("%") for cell in rest] for name, *rest in rows}


@pytest.fixture
def two_outcomes(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 12))
    died = random.random(1000) < expit(values[:, :4].sum(axis=1))
    pl.DataFrame(values.round(3)).with_columns(died=died.astype(int)).write_csv(file := tmp_path / "patients.csv")
    return file


def test_stacked_networks_learn_what_each_would_alone():
    torch.manual_seed(0)
    stacked = nn.Sequential(stack.Linear(3, 4, 5), stack.BatchNorm(3, 5), nn.ReLU(), stack.Linear(3, 5, 1)).double()
    alone = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Linear(5, 1)).double()
    for layer in (0, 3):
        alone[layer].load_state_dict({"weight": stacked[layer].weight[1].T, "bias": stacked[layer].bias[1, 0]})
    inputs, targets = torch.randn(3, 16, 4).double(), torch.randn(3, 16, 1).double()
    for network, rows in [(stacked, slice(None)), (alone, 1)]:
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
        for _ in range(20):
            optimiser.zero_grad()
            (network(inputs[rows]) - targets[rows]).square().mean(dim=-2).sum().backward()
            optimiser.step()
        network.eval()
    torch.testing.assert_close(stacked(inputs)[1], alone(inputs[1]), atol=1e-5, rtol=0)


def test_squashing_twice_is_what_spoils_calibration(cli, two_outcomes, tmp_path):
    options = ["--outcome", "died", "--order", "0,1", "--repeats", 1, "--epochs", 50, "--out", tmp_path / "figures"]
    status, out, _ = cli("study", "heads", two_outcomes, *options)
    rows = [figures for name, figures in cells(out).items() if "s" in name]
    accuracy, _, error, _, extreme = np.array(rows, float).T
    assert status == 0
    assert accuracy.min() > 0.72
    assert error[:2].min() > 2 * error[2:].max()
    assert extreme[:2].min() > 2 * extreme[2:].max()
    assert "Softmax applied once" in ElementTree.parse(tmp_path / "figures" / "heads.svg").getroot().itertext()


def test_the_titanic_finding_reproduces(cli, public_data, tmp_path):
    file = public_data / "data" / "as-published" / "titanic_processed_data.csv"
    options = ["--outcome", "Survived", "--order", "1,0", "--repeats", 1, "--epochs", 60, "--out", tmp_path]
    rows = cells(cli("study", "heads", file, *options)[1])
    for head in ("Dual softmax, as published", "Dual sigmoid, as published"):
        assert float(rows[head][2]) > 0.12
    for head in ("Single sigmoid", "Softmax applied once"):
        assert float(rows[head][2]) < 0.06


def test_heads_refuses_more_than_two_outcomes(cli, two_outcomes, tmp_path):
    pl.read_csv(two_outcomes).with_columns(died=np.arange(1000) % 3).write_csv(two_outcomes)
    options = ["--outcome", "died", "--order", "0,1,2", "--out", tmp_path / "figures"]
    status, _, err = cli("study", "heads", two_outcomes, *options)
    assert (status, (tmp_path / "figures").exists()) == (2, False)
    assert "two outcomes" in err


@pytest.mark.parametrize("fit", [baselines.classifier, baselines.regression])
def test_the_plain_networks_beat_a_straight_line(fit):
    torch.manual_seed(0)
    fresh = simulate(2000, 1)
    assert np.mean(fit(simulate(10_000, 0), epochs=50)(fresh.values)[1] == fresh.outcomes) > 0.87


def test_bottleneck_prints_its_tables_and_draws_its_figures(cli, tmp_path):
    status, out, _ = cli("study", "bottleneck", "--rows", 1500, "--epochs", 2, "--out", tmp_path)
    rows = cells(out)
    assert status == 0
    assert 74 < float(rows["Linear bottleneck"][0]) < float(rows["sevscore's default"][0])
    assert float(rows["Threshold, home / hospital"][1]) == pytest.approx(-1.755, abs=0.25)
    assert float(rows["weight_deviation"][1]) == pytest.approx(1.189, abs=0.25)
    for name in ("scores.svg", "outcome-map.svg", "head.svg"):
        assert "Linear bottleneck" in ElementTree.parse(tmp_path / name).getroot().itertext()
