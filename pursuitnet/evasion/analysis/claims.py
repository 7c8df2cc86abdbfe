"""Ficici and Pollack's claims, each with a verdict that is computed from evolution runs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from pursuitnet.evasion import DirectPursuer, StatisticalPursuer
from pursuitnet.evasion.analysis.profiles import (
    EvolutionRecord,
    Profile,
    is_protean,
    measure_long_entropy,
)
from pursuitnet.reporting.verdicts import NOT_REPRODUCED, REPRODUCED, Claim, get_majority_verdict

_MAX_PROTEAN_CANDIDATES = 5  # champions that are measured again on the long sample


class EvaderB(NamedTuple):
    """A champion that escapes the pursuer of its run, but is caught by those of higher order."""

    profile: Profile
    training_distance: float  # its mean distance from the pursuer that it evolved against
    capture_order: int


def find_evaders_b(runs: list[EvolutionRecord]) -> list[EvaderB]:
    """Return the champions like the paper's evader B, by descending `training_distance`."""
    evaders = []
    for run in runs:
        assert isinstance(run.pursuer, StatisticalPursuer)
        for profile in run.champion_profiles:
            capture_order = profile.find_capture_order(run.pursuer.order)
            if capture_order is not None:
                training_distance = float(profile.mean_distance[run.pursuer.order])
                evaders.append(EvaderB(profile, training_distance, capture_order))
    return sorted(evaders, key=lambda evader: -evader.training_distance)


def evaluate_statistical_claims(runs: list[EvolutionRecord]) -> list[Claim]:
    """Evaluate the claims about blind evaders that evolved against a statistical pursuer."""
    order_12_distances = [run.measure_distance(StatisticalPursuer(12)) for run in runs]
    return [
        evaluate_deception_claim(runs),
        evaluate_order_claim(runs, order_12_distances),
        evaluate_accuracy_claim(runs, order_12_distances),
        evaluate_evader_b_claim(runs),
        evaluate_evader_a_claim(runs),
        evaluate_entropy_claim(runs),
        evaluate_network_size_claim(runs),
    ]


def evaluate_deception_claim(runs: list[EvolutionRecord]) -> Claim:
    """Compare each run's first and last champions against the run's own pursuer."""
    initial_distances = [run.measure_distance(run.pursuer, generation=0) for run in runs]
    final_distances = [run.measure_distance(run.pursuer) for run in runs]
    return _create_majority_claim(
        claim="Evaders evolve to mislead the statistical pursuer.",
        rule="the best evader's mean distance exceeds 2 body lengths, the maximum under direct "
        "pursuit, and exceeds 1.5 times that of the best evader of generation 0.",
        outcomes=[
            final > max(2.01, 1.5 * initial)
            for initial, final in zip(initial_distances, final_distances, strict=True)
        ],
        details=f"Mean distances were {_format_values(initial_distances)} in generation 0, and "
        f"{_format_values(final_distances)} in the last generation.",
    )


def evaluate_order_claim(runs: list[EvolutionRecord], order_12_distances: list[float]) -> Claim:
    """Compare each best evader's mean distance at order 12 with that at order 3."""
    order_3_distances = [run.measure_distance(StatisticalPursuer(3)) for run in runs]
    return _create_majority_claim(
        claim="A pursuer of order 12 does better than one of order 3 (Figure 2).",
        rule="the best evader's mean distance is lower at order 12 than at order 3, by more than "
        "10% and by more than 0.1 body lengths.",
        outcomes=[
            order_12 < min(0.9 * order_3, order_3 - 0.1)
            for order_12, order_3 in zip(order_12_distances, order_3_distances, strict=True)
        ],
        details=f"Mean distances were {_format_values(order_12_distances)} at order 12, and "
        f"{_format_values(order_3_distances)} at order 3.",
    )


def evaluate_accuracy_claim(runs: list[EvolutionRecord], order_12_distances: list[float]) -> Claim:
    """Compare each predictable best evader's mean distance at order 12 with direct pursuit's."""
    statistical_distances = []
    direct_distances = []
    for run, order_12_distance in zip(runs, order_12_distances, strict=True):
        if run.best_profile.held_out_entropy[9] < 0.1:
            statistical_distances.append(order_12_distance)
            direct_distances.append(run.measure_distance(DirectPursuer()))
    claim = _create_majority_claim(
        claim="With accurate statistics, the statistical pursuer does no worse than direct pursuit.",
        rule="the mean distance at order 12 is at most that under direct pursuit. A run counts "
        "only if its best evader has under 0.1 bits of held-out entropy at order 9.",
        outcomes=[
            statistical <= direct
            for statistical, direct in zip(statistical_distances, direct_distances, strict=True)
        ],
        details=f"Mean distances were {_format_values(statistical_distances)} at order 12, and "
        f"{_format_values(direct_distances)} under direct pursuit.",
    )
    if not direct_distances:
        return replace(claim, result="No best evader has under 0.1 bits at order 9.")
    return claim


def evaluate_evader_b_claim(runs: list[EvolutionRecord]) -> Claim:
    """Count the champions that are like the paper's evader B."""
    evaders = find_evaders_b(runs)
    champion_count = sum(len(run.champion_profiles) for run in runs)
    summary = f"This held for {len(evaders)} of {champion_count} champions."
    if evaders:
        profile, training_distance, capture_order = evaders[0]
        summary += (
            f" The mean distance of one ({profile.label}) falls from {training_distance:.3g} to "
            f"{profile.mean_distance[capture_order]:.2g} at order {capture_order}."
        )
    return Claim(
        "Some evaders are regular, and are caught once the order is high enough (evader B).",
        "A champion's mean distance exceeds 2 body lengths against the pursuer that it evolved "
        "against. From some order up to order 9, it is under 0.5 and the tag rate is over 0.9.",
        summary,
        REPRODUCED if evaders else NOT_REPRODUCED,
    )


def evaluate_evader_a_claim(runs: list[EvolutionRecord]) -> Claim:
    """Search the champions for one that is protean both in its game and on the long sample."""
    champions = [(profile, run.game) for run in runs for profile in run.champion_profiles]
    champions.sort(key=lambda champion: _get_predictability_key(champion[0]))
    candidates = [
        (profile, game)
        for profile, game in champions
        if _has_protean_entropy(profile.held_out_entropy)
    ]
    has_evader_a = any(
        _has_protean_entropy(measure_long_entropy(profile.genome, game)[0])
        for profile, game in candidates[:_MAX_PROTEAN_CANDIDATES]
    )
    least_predictable, _ = champions[0]
    entropy = least_predictable.held_out_entropy
    return Claim(
        "Some evaders are protean: their entropy barely falls with order (evader A).",
        "A champion's held-out entropy is at least 1 bit at order 0, and at least half of that at "
        "order 9, both in its game and over a million steps. Only the paper's own search counts.",
        f"In its game, the least predictable of {len(champions)} champions has {entropy[0]:.2f} "
        f"bits at order 0, and {entropy[9]:.2f} at order 9.",
        REPRODUCED if has_evader_a else NOT_REPRODUCED,
    )


def evaluate_entropy_claim(runs: list[EvolutionRecord]) -> Claim:
    """Search each run for a champion with more entropy than the best evader, but less distance."""

    def has_counterexample(run: EvolutionRecord) -> bool:
        best = run.best_profile
        return any(
            profile.held_out_entropy[0] > best.held_out_entropy[0] + 0.1
            and profile.mean_distance.mean() < 0.9 * best.mean_distance.mean()
            for profile in run.champion_profiles
        )

    return _create_majority_claim(
        claim="Higher entropy does not imply better evasion.",
        rule="an earlier champion has 0.1 bits more entropy at order 0 than the best evader, and "
        "a 10% lower mean distance over orders 0 to 9.",
        outcomes=[has_counterexample(run) for run in runs],
    )


def evaluate_network_size_claim(runs: list[EvolutionRecord]) -> Claim:
    """Compare the size of the champion that has the most hidden nodes with the paper's."""
    node_count, link_count = max(
        (int(profile.genome.hidden_count), int(profile.genome.link_count))
        for run in runs
        for profile in run.champion_profiles
    )
    return Claim(
        "The larger networks have about 50 hidden nodes but only about 100 weights.",
        "The champion with the most hidden nodes is within a factor of 1.5 of both counts.",
        f"It has {node_count} hidden nodes and {link_count} links.",
        REPRODUCED if 33 <= node_count <= 75 and 66 <= link_count <= 150 else NOT_REPRODUCED,
    )


def evaluate_fleeing_claim(control: EvolutionRecord) -> Claim:
    """Compare the first and last median fitness of a run against the direct pursuer."""
    initial_median = control.history[0]["evaders/median_fitness"]
    final_median = control.history[-1]["evaders/median_fitness"]
    return Claim(
        "Against direct pursuit, straight fleeing evolves.",
        "The population's median distance rises above 1.99 body lengths. (The best evader is no "
        "evidence: a network with an unconnected output moves straight in generation 0.)",
        f"The median changed from {initial_median:.3f} to {final_median:.3f}.",
        REPRODUCED if initial_median <= 1.99 < final_median else NOT_REPRODUCED,
    )


def evaluate_complexity_claim(runs: list[EvolutionRecord], control: EvolutionRecord) -> Claim:
    """Compare the entropy of each best evader with that of `control`, which met direct pursuit."""
    control_entropy = float(control.best_profile.held_out_entropy[0])
    entropies = [float(run.best_profile.held_out_entropy[0]) for run in runs]
    return _create_majority_claim(
        claim="Evaders' complexity reflects their pursuer's.",
        rule="the best evader has at least 0.1 bits more entropy at order 0 than the control's.",
        outcomes=[entropy > control_entropy + 0.1 for entropy in entropies],
        details=f"The best evaders have {_format_values(entropies)} bits, and the control's has "
        f"{control_entropy:.2f}.",
    )


def _create_majority_claim(claim: str, rule: str, outcomes: list[bool], details: str = "") -> Claim:
    """Return a claim whose verdict is the majority of `outcomes`, which has one item per run."""
    if len(outcomes) == 1:
        summary = f"This {'held' if outcomes[0] else 'did not hold'} in the only run."
    else:
        summary = f"This held in {sum(outcomes)} of {len(outcomes)} runs."
    verdict = get_majority_verdict(outcomes)
    return Claim(claim, f"In most runs, {rule}", f"{summary} {details}".strip(), verdict)


def _get_predictability_key(profile: Profile) -> tuple[float, float]:
    """Return a sort key for descending entropy: at order 9 to two decimals, then at order 0."""
    entropy = profile.held_out_entropy
    return -float(entropy[9].round(decimals=2)), -float(entropy[0])


def _has_protean_entropy(entropy_by_order: Tensor) -> bool:
    return is_protean(float(entropy_by_order[0]), float(entropy_by_order[9]))


def _format_values(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3g}" for value in values)
