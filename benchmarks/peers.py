"""Speed beside peers, on the same CPU cores, in one run. It needs the `peers` extra.

    python benchmarks/peers.py [online] [unroll] [minibatch] [environment] [game]

Each figure is the best of several, after compilation. The last three run on one core.
"""

import math
import os
import subprocess
import sys
from functools import partial

import jax_peers
import numpy as np
import torch
from timing import advance_trainer, measure_seconds, simulate_pure_pursuit

from pursuitnet import camouflage, evasion
from pursuitnet.core import create_generator, limit_torch_threads
from pursuitnet.kernels.recurrent import SparseRecurrent


def measure_torch_update_rate(shadower, row_count):
    optimizer = torch.optim.SGD(shadower.parameters(), 0.05, 0.1)
    rows = torch.randn(row_count, shadower.dir[0].in_features)

    def train_rows():
        for row in rows:
            optimizer.zero_grad()
            sum(0.5 * (net(row) - 0.4).square().sum() for net in shadower.children()).backward()
            optimizer.step()

    with limit_torch_threads():
        return row_count / measure_seconds(train_rows)


def compare_online(step_count=2**20, jax_row_count=100_000):
    def train_and_validate(trainer):
        advance_trainer(trainer, step_count)
        trainer.validate()

    for prey in camouflage.SyntheticHoverfly(), camouflage.StochasticPrey():
        arena = camouflage.Arena(prey.dims)
        create_shadower = partial(camouflage.PaperShadower, arena)
        learner = camouflage.OnlineLearner()
        trainer = camouflage.CamouflageTrainer(arena, prey, create_shadower(), learner)
        rate = step_count / measure_seconds(partial(train_and_validate, trainer))
        jax_updates = jax_peers.create_online_updates(create_shadower(), jax_row_count)
        jax_rate = jax_row_count / measure_seconds(jax_updates)
        torch_rate = measure_torch_update_rate(create_shadower(), 400)
        print(
            f"online, {prey.name}: {rate:,.0f} steps/s; JAX {jax_rate:,.0f} "
            f"({rate / jax_rate:.1f}x); PyTorch {torch_rate:,.0f} ({rate / torch_rate:,.0f}x)"
        )


def compare_unroll(network_count=100, step_count=11_000):
    def unroll_networks(weights):
        return SparseRecurrent(weights, 0, 1).run(step_count)[..., 0]

    speedups = []
    for node_count, link_count in (16, 36), (52, 100), (62, 400):
        generator = create_generator(node_count)
        keys = torch.rand(network_count, node_count * (node_count - 1), generator=generator)
        link_weights = 2 * torch.rand(network_count, link_count, generator=generator) - 1
        weights = torch.zeros(network_count, node_count**2)
        weights.scatter_(1, keys.topk(link_count).indices + node_count, link_weights)
        weights = weights.view(network_count, node_count, node_count)
        seconds = measure_seconds(partial(unroll_networks, weights))
        peers = [jax_peers.create_unroll(weights, step_count, x) for x in (False, True)]
        for peer in peers:
            np.testing.assert_allclose(peer()[:5].T, unroll_networks(weights)[:, :5], atol=1e-4)
        dense, sparse = (measure_seconds(peer, 2) for peer in peers)
        speedups.append(min(dense, sparse) / seconds)
        print(
            f"unroll, {node_count} nodes and {link_count} links: {seconds:.4f} s; JAX dense "
            f"{dense:.3f} and sparse {sparse:.3f} ({speedups[-1]:.1f}x)"
        )
    print(f"unroll, geometric mean against JAX: {math.prod(speedups) ** (1 / 3):.1f}x")


def print_rates(name, work_count, unit, function, peer):
    """Alternate the two several times, so that both run under the same load."""
    durations = [[measure_seconds(function, 2), measure_seconds(peer, 2)] for _ in range(3)]
    rate, peer_rate = work_count / np.min(durations, 0)
    print(f"{name}: {rate:,.0f} {unit}/s; JAX {peer_rate:,.0f} ({rate / peer_rate:.2f}x)")


def compare_minibatch(update_count=40):
    for prey in camouflage.SyntheticHoverfly(), camouflage.StochasticPrey():
        arena = camouflage.Arena(prey.dims)
        learner = camouflage.MinibatchLearner()
        shadower = camouflage.PaperShadower(arena)
        step_count = update_count * learner.trials
        trainer = camouflage.CamouflageTrainer(arena, prey, shadower, learner)
        train = partial(advance_trainer, trainer, step_count)
        peer = jax_peers.create_minibatch_updates(shadower, learner.trials, update_count)
        print_rates(f"minibatch, {prey.name}", step_count, "steps", train, peer)


@torch.inference_mode()
def compare_environment(trial_count=4096):
    for prey in camouflage.RegularPrey(), camouflage.StochasticPrey():
        arena = camouflage.Arena(prey.dims)
        flights = prey.sample(trial_count, create_generator(0))
        trials = camouflage.draw_trials(arena, flights, create_generator(1))
        simulate = partial(simulate_pure_pursuit, arena, trials)
        peer = jax_peers.create_pure_pursuit(arena, trials)
        np.testing.assert_allclose(simulate()[:20], peer()[:20], atol=2e-3)
        print_rates(f"trials, {prey.name}", trial_count * arena.steps, "steps", simulate, peer)


def compare_game(game_count=50):
    shape = (game_count, 11_000)
    genomes = evasion.Gnarl(game_count).create_population(0, 1, create_generator(0))
    turns_by_name = {
        "first population": genomes.turns(shape[1]),
        "normal turns": torch.randn(shape, generator=create_generator(0)),
        "uniform turns": math.tau * (torch.rand(shape, generator=create_generator(0)) - 0.5),
    }
    for name, turns in turns_by_name.items():
        play = partial(evasion.play, turns, evasion.StatisticalPursuer())
        peer = jax_peers.create_games(turns)
        assert np.median(np.abs(play().mean_distance.numpy() - peer())) < 0.02
        print_rates(f"play, {name}", game_count, "games", play, peer)


# Each comparison, and the number of cores that it uses.
COMPARISONS = {
    "online": (compare_online, 2),
    "unroll": (compare_unroll, 2),
    "minibatch": (compare_minibatch, 1),
    "environment": (compare_environment, 1),
    "game": (compare_game, 1),
}


def main():
    names = sys.argv[1:] or list(COMPARISONS)
    if len(names) > 1:  # JAX counts its cores once, so each comparison has its own process
        for name in names:
            subprocess.run([sys.executable, __file__, name], check=True)
        return
    compare, core_count = COMPARISONS[names[0]]
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(len(cores))
    compare()


if __name__ == "__main__":
    main()
