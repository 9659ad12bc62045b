"""examples/models, against the same models on Mesa over many seeds, and against epidemic theory."""

import runpy

import networkx as nx
import numpy as np
import pytest
from scipy import optimize, stats

import ecsjobs as ecs
from benchmarks.harness.models import count_lines
from benchmarks.peers import mesa_models
from benchmarks.workloads import flocking as flock_statistics
from benchmarks.workloads import schelling as town_statistics
from benchmarks.workloads import wolf_sheep as herd_statistics
from examples.models import boltzmann, epidemic, flocking, schelling, wolf_sheep
from examples.models.epidemic import Cases, Disease, State


def assert_alike(ours, theirs):
    """Welch's test finds no difference in any statistic, from samples that would show one of a tenth."""
    ours, theirs = np.array(ours, float), np.array(theirs, float)
    assert (stats.ttest_ind(ours, theirs, equal_var=False).pvalue > 0.002).all(), (
        ours.mean(0),
        theirs.mean(0),
    )
    assert (stats.ttest_ind(1.1 * ours, theirs, equal_var=False).pvalue < 0.002).any()


def wealth(coins):
    return boltzmann.gini(np.array(coins)), np.mean(np.array(coins) == 0)


MODELS = {
    "Schelling": (schelling, 2, 10, town_statistics.ours, town_statistics.theirs),
    "Flocking": (flocking, 20, 12, flock_statistics.ours, flock_statistics.theirs),
    "WolfSheep": (wolf_sheep, 15, 12, herd_statistics.ours, herd_statistics.theirs),
    "Boltzmann": (
        boltzmann,
        30,
        25,
        lambda world: wealth(world.query().column(boltzmann.Purse, "coins")),
        lambda model: wealth([agent.coins for agent in model.agents]),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_its_statistics_agree_with_mesas(name):
    model, steps, seeds, ours, theirs = MODELS[name]
    worlds = [model.build(seed) for seed in range(40)]
    for world in worlds:
        model.schedule.run(world, frames=steps)
    peers = (mesa_models.after(getattr(mesa_models, name)(seed), steps) for seed in range(seeds))
    assert_alike(list(map(ours, worlds)), list(map(theirs, peers)))


def test_the_epidemic_agrees_with_mesas():
    graph, disease = nx.watts_strogatz_graph(300, 8, 0.2, seed=0), Disease(infection=0.15)
    worlds = ecs.Worlds(epidemic.build(graph, disease), range(300))
    epidemic.schedule.run(worlds, frames=14)
    peers = (mesa_models.after(mesa_models.Epidemic(graph, disease, seed), 14) for seed in range(60))
    theirs = [
        [sum(person.state == state for person in peer.agents) for state in list(State)[1:]] for peer in peers
    ]
    assert_alike(np.transpose([worlds.column(Cases, name) for name in ("sick", "recovered")]), theirs)


@pytest.mark.parametrize("reproduction", [1.8, 3.0])
def test_the_epidemic_on_a_complete_graph_has_the_known_final_size(reproduction):
    people, first_cases, recovery = 400, 12, 0.5
    disease = Disease(reproduction * recovery / people, recovery)
    worlds = ecs.Worlds(epidemic.build(nx.complete_graph(people), disease, 0, first_cases), range(20))
    epidemic.schedule.run(worlds, until=epidemic.is_over)
    susceptible = 1 - first_cases / people
    expected = optimize.brentq(lambda size: 1 - susceptible * np.exp(-reproduction * size) - size, 0.1, 1)
    assert worlds.column(Cases, "recovered").mean() / people == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    "model", [schelling, flocking, wolf_sheep, boltzmann, epidemic], ids=lambda m: m.__name__
)
def test_it_is_short_and_ends_in_a_plot(model, tmp_path, monkeypatch):
    from matplotlib import pyplot

    assert count_lines(model) <= {schelling: 30, flocking: 45}.get(model, 70)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(model.__file__, run_name="__main__")
    assert pyplot.gca().has_data()
    pyplot.close("all")
    (picture,) = tmp_path.glob("*.png")
    assert picture.read_bytes().startswith(b"\x89PNG")
