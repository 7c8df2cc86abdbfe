"""Run every CUDA check, and then time a GPU against its peers and targets, as a Markdown table.

    python benchmarks/gpu.py [checks] [online] [games] [steps] [single] [sweeps] [distributions]

The default is all of them. It runs from a bare checkout with torch, Triton, Numba, NumPy, SciPy,
pytest and JAX for CUDA; the last two parts, and the checks of whole runs, need the package's other
dependencies. With no GPU, it runs no timing. Rates are the best of two, after a warm-up. The times
of sweeps include compilation, into an empty cache.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX shares the GPU with torch

import numpy as np  # noqa: E402
import torch  # noqa: E402
from scipy.stats import ks_2samp  # noqa: E402
from timing import advance_trainer, measure_seconds, simulate_pure_pursuit  # noqa: E402

from pursuitnet import camouflage, evasion  # noqa: E402
from pursuitnet.camouflage.trainer import CamouflageBatchTrainer  # noqa: E402
from pursuitnet.core import create_generator  # noqa: E402
from pursuitnet.core.devices import get_cuda_error  # noqa: E402
from pursuitnet.kernels.fusion import FusedFunction  # noqa: E402

CUDA = torch.device("cuda")
BARE_TESTS = [
    "tests/camouflage/test_batch_trainer.py",
    "tests/evasion/test_batch_trainer.py",
    "tests/evasion/test_fused.py",
    "tests/kernels",
    "tests/optim",
]
CAMOUFLAGE_SWEEP = ["task=camouflage_3d_stochastic", "seed=range(64)"]


def run_checks():
    """Return pytest's exit status."""
    paths = ["tests"] if find_spec("hydra") else BARE_TESTS
    return subprocess.call([sys.executable, "-m", "pytest", "-q", "-m", "cuda", *paths], cwd=ROOT)


def print_row(work, result, peer="", target="", is_met=None):
    verdict = {None: "", True: "yes", False: "no"}[is_met]
    print(f"| {work} | {result} | {peer} | {target} | {verdict} |", flush=True)


def print_speedup(work, rate, peer_name, peer_rate, target=None):
    speedup = rate / peer_rate
    peer = f"{peer_name}: {peer_rate:.3g}/s ({speedup:.2f}×)"
    goal = (f"{target}×", bool(speedup >= target)) if target else ()
    print_row(work, f"{rate:.3g}/s", peer, *goal)


def measure_rate(function, work_count):
    def call_and_synchronize():
        function()
        torch.cuda.synchronize()

    return work_count / measure_seconds(call_and_synchronize, 2)


def compare_online(jax_row_count=2048):
    import jax_peers

    arena = camouflage.Arena(3)
    learner = camouflage.OnlineLearner()
    step_count = 80 * learner.trials  # two whole trials, so drawing new ones is included
    for run_count in 256, 1024:
        torch.cuda.reset_peak_memory_stats()
        shadowers = [camouflage.PaperShadower(arena) for _ in range(run_count)]
        prey = camouflage.StochasticPrey()
        learners = [learner] * run_count
        trainer = CamouflageBatchTrainer(arena, prey, shadowers, learners, range(run_count), CUDA)
        rate = measure_rate(partial(advance_trainer, trainer, step_count), run_count * step_count)
        peak_megabytes = torch.cuda.max_memory_allocated() / run_count / 1e6
        del trainer, shadowers
        torch.cuda.empty_cache()
        create_peer = partial(jax_peers.create_online_updates, camouflage.PaperShadower(arena))
        peers = (create_peer(jax_row_count, run_count, unroll) for unroll in (1, 8))
        peer_rate = max(measure_rate(peer, run_count * jax_row_count) for peer in peers)
        work = f"Online training steps, {run_count:,} runs ({peak_megabytes:.0f} MB each)"
        print_speedup(work, rate, "JAX", peer_rate, 2)


def compare_games(game_count=12_800):
    import jax_peers

    genomes = evasion.Gnarl(game_count).create_population(0, 1, create_generator(0, device=CUDA))
    uniform = torch.rand(
        game_count, 11_000, generator=create_generator(0, device=CUDA), device=CUDA
    )
    turns_by_name = {
        "first population": genomes.turns(11_000),
        "uniform": torch.pi * (2 * uniform - 1),
    }
    for name, turns in turns_by_name.items():

        def play_games(turns=turns):
            return evasion.play(turns, evasion.StatisticalPursuer()).mean_distance

        peer = jax_peers.create_games(turns.cpu())
        assert np.median(np.abs(play_games().cpu().numpy() - peer())) < 0.02
        rates = [measure_rate(function, game_count) for function in (play_games, peer)]
        print_speedup(
            f"Games fitted and played, {game_count:,}, {name}", rates[0], "JAX", rates[1], 2
        )


@torch.no_grad()
def compare_steps(trial_count=1_000_000, cpu_trial_count=4096):
    import jax_peers

    for prey in camouflage.RegularPrey(), camouflage.StochasticPrey():
        arena = camouflage.Arena(prey.dims)

        def draw_trials(count, device, arena=arena, prey=prey):
            generator = create_generator(0, device=device)
            return camouflage.draw_trials(arena, prey.sample(count, generator), generator)

        def simulate_tensors(*tensors, arena=arena):
            return [simulate_pure_pursuit(arena, camouflage.Trials(*tensors))]

        trials = draw_trials(trial_count, CUDA)
        simulate = partial(FusedFunction(simulate_tensors), trials.paths, trials.poses)
        peer = jax_peers.create_pure_pursuit(arena, trials.to("cpu"))
        assert np.median(np.abs(simulate()[0][:20].cpu().numpy() - peer()[:20])) < 1e-4
        rate, peer_rate = (measure_rate(x, trial_count * arena.steps) for x in (simulate, peer))
        # One core simulates a cache-sized batch; a second core would at best double its rate.
        simulate_on_cpu = partial(simulate_pure_pursuit, arena, draw_trials(cpu_trial_count, "cpu"))
        cpu_rate = 2 * measure_rate(simulate_on_cpu, cpu_trial_count * arena.steps)
        work = f"Camouflage steps, {trial_count:,} trials, {prey.dims}D"
        print_speedup(work, rate, "JAX", peer_rate, 2)
        print_speedup(work, rate, "two CPU cores", cpu_rate, 100)


def compare_single_runs():
    """Time the work for which `device=auto` could choose a GPU."""

    def measure_learner(learner, device):
        arena = camouflage.Arena(3)
        prey = camouflage.StochasticPrey()
        shadower = camouflage.PaperShadower(arena)
        trainer = camouflage.CamouflageTrainer(arena, prey, shadower, learner, device=device)
        step_count = 80 * learner.trials
        return measure_rate(partial(advance_trainer, trainer, step_count), step_count)

    def measure_evolution(gnarl, device):
        arguments = (evasion.Game(), evasion.StatisticalPursuer(), evasion.MeanDistance(), gnarl)
        trainer = evasion.EvasionTrainer(*arguments, device=device)
        advance_trainer(trainer, 3)
        return measure_rate(partial(advance_trainer, trainer, 2), gnarl.population)

    workloads = {"Online training steps": partial(measure_learner, camouflage.OnlineLearner())}
    for trial_count in 4096, 32_768:
        learner = camouflage.MinibatchLearner(trials=trial_count)
        workloads[f"Minibatch steps, {trial_count:,} trials"] = partial(measure_learner, learner)
    for size in 100, 2000:
        workloads[f"Children, population {size:,}"] = partial(
            measure_evolution, evasion.Gnarl(size)
        )
    for work, measure in workloads.items():
        print_speedup(f"{work}, one run", measure("cuda"), "two CPU cores", measure("cpu"))


def run_sweep(arguments, device, environment=os.environ):
    """Return a batched sweep's duration in seconds, and each run's best objective."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, ROOT / "train.py", "-m", "hydra/launcher=batched", *arguments]
        command += [f"device={device}", f"hydra.sweep.dir={directory}"]
        start_time = time.perf_counter()
        subprocess.run(command, env=environment, check=True)
        seconds = time.perf_counter() - start_time
        paths = Path(directory).glob("*/best.pt")
        return seconds, [torch.load(path)["objective"] for path in paths]


def time_sweeps():
    sweeps = {
        "256 camouflage runs": ([*CAMOUFLAGE_SWEEP, "learner.rate=0.02,0.05,0.1,0.2"], 300),
        "256 evasion runs": (["task=evasion", "seed=range(256)"], 180),
    }
    for work, (arguments, max_seconds) in sweeps.items():
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
            seconds, objectives = run_sweep(arguments, "cuda", environment)
        assert len(objectives) == 256
        print_row(work, f"{seconds:.0f} s", "", f"{max_seconds} s", seconds <= max_seconds)


def compare_distributions():
    """Test 64 seeds on each device. The control trains less on the GPU, so it should differ."""
    sweeps = {
        "Final error": (CAMOUFLAGE_SWEEP, "train.steps=3e6", "train.steps=1e6"),
        "Final distance": (
            ["task=evasion", "seed=range(64)"],
            "train.generations=100",
            "train.generations=10",
        ),
    }
    for work, (arguments, length, control_length) in sweeps.items():
        _, expected = run_sweep([*arguments, length], "cpu")
        p_value, control_p_value = (
            ks_2samp(run_sweep([*arguments, setting], "cuda")[1], expected).pvalue
            for setting in (length, control_length)
        )
        print_row(
            f"{work}, 64 seeds, {length}",
            f"Kolmogorov–Smirnov p = {p_value:.2g}",
            f"control: p = {control_p_value:.2g}",
            "p above 0.01, and the control's below",
            bool(p_value > 0.01 > control_p_value),
        )


TIMINGS = {
    "online": compare_online,
    "games": compare_games,
    "steps": compare_steps,
    "single": compare_single_runs,
    "sweeps": time_sweeps,
    "distributions": compare_distributions,
}


def main():
    names = sys.argv[1:] or ["checks", *TIMINGS]
    if unknown_names := set(names) - {"checks", *TIMINGS}:
        return f"unknown parts {sorted(unknown_names)}: choose from checks, {', '.join(TIMINGS)}"
    exit_status = run_checks() if "checks" in names else 0
    if error := get_cuda_error(CUDA):
        print(f"Nothing was checked or timed on a GPU: {error}.")
        return exit_status
    torch.set_num_threads(2)
    print(f"| Work | {torch.cuda.get_device_name()} | Peer | Target | Met |\n|---|---|---|---|---|")
    for name in filter(TIMINGS.__contains__, names):
        TIMINGS[name]()
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
