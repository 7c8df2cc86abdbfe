"""The layout of the report pages for recorded chases and for playback stimuli."""

from functools import partial

from pursuitnet.guidance.findings import (
    describe_camouflage,
    describe_controls,
    describe_estimates,
    describe_geometry,
    describe_replay_delay,
    summarize_findings,
)
from pursuitnet.guidance.plots import (
    plot_approaches,
    plot_chase,
    plot_error_profiles,
    plot_replays,
    plot_simulated_paths,
    render_approach_animation,
)
from pursuitnet.guidance.stimuli import CAMOUFLAGED, CONSTANT_BEARING, PURE_PURSUIT
from pursuitnet.guidance.terms import get_parameter_label, get_unit_term
from pursuitnet.reporting.page import Page
from pursuitnet.reporting.result import Result
from pursuitnet.reporting.tables import format_number
from pursuitnet.tracks.plots import UNKNOWN_UNIT, add_paths_figure, add_reading_notes


def _add_law_section(page: Page, result: Result) -> None:
    laws = result.tables["laws"]
    parameters = [str(name) for name in laws if f"median_{name}" in laws]
    page.add_heading("Steering laws")
    page.add_text(describe_estimates(result.metrics))
    page.add_table(
        "laws",
        "The error is the mean distance from the recorded path, as a fraction of its length. "
        "Brackets are 95% confidence intervals. The camouflage law can imitate lead pursuit, so it is "
        "supported only if it fits best by a wide margin and the visual error is small. Lead pursuit "
        "is supported only with a look-ahead of at least one frame.",
        {"law": "law", "supported": "supported", "error": "error", "at_edge": "at a search bound"},
    )
    page.add_table(
        "laws",
        "The parameters fitted to all chases. chase_fits.csv has a separate fit to each chase.",
        {name: get_parameter_label(name) for name in ("law", *parameters, "delay")},
    )
    page.add_figure(
        "profiles",
        plot_error_profiles,
        "In-sample error against each parameter with the others fixed, and against the delay with "
        "the others refitted. A flat curve means that the data do not determine the parameter.",
    )
    individuals = result.tables.get("individuals")
    if result.metrics["parameters"] and individuals is not None and len(individuals) > len(laws):
        columns = ("individual", "chases", "error", *result.metrics["parameters"], "delay")
        page.add_table(
            "individuals",
            "The selected law, fitted separately to each individual. individuals.csv has every law.",
            {name: get_parameter_label(name) for name in columns},
            individuals[individuals["law"] == result.metrics["law"]],
        )


def _add_control_section(page: Page, result: Result) -> None:
    page.add_heading("Null controls")
    page.add_text(describe_controls(result.metrics))
    if any(row["p_value"] is not None for row in result.metrics["controls"]):
        page.add_table(
            "controls",
            "The permutation control exchanges targets between chases, and the mirror control "
            "reflects each target's path. The error ratio is the error with those targets divided by "
            "the error with the true ones. A law that fails a control is not supported.",
            {
                "law": "law",
                "control": "control",
                "result": "result",
                "p_value": "p",
                "error_ratio": "error ratio",
                "chases": "chases",
            },
        )


def _add_camouflage_section(page: Page, result: Result, unit: str) -> None:
    metrics = result.metrics
    page.add_heading("Motion camouflage")
    page.add_text(describe_camouflage(metrics))
    page.add_figure(
        "replays",
        partial(plot_replays, unit=unit),
        "Visual error and range closed by the recorded animal and in each replay.",
    )
    page.add_table(
        "replay",
        "A replay simulates a law from the animal's start, at its speed, with "
        f"{describe_replay_delay(metrics)} and a turn limit of "
        f"{format_number(metrics['replay']['max_turn'])} rad/s. The target does not react. The tuned "
        "camouflage is fitted to each chase, and may not be optimal. A recording ends at the animal's "
        "closest approach, so a replay without a capture may only be slower.",
        {
            "flier": "pursuer",
            "delay": "delay (s)",
            "visual_error": "visual error (°)",
            "range_closed": f"range closed ({unit})",
            "chases": "chases",
            "caught": "captures",
            "remaining_range": f"range left without a capture ({unit})",
        },
    )
    if metrics["outside_training"] is not None:
        page.add_text(
            "The trained shadower moves at the chase's mean speed, with its own arena's delay and "
            f"turn limit. Its row excludes {metrics['outside_training']} chases that are longer than "
            "its trials or have faster targets. If any are excluded, use replays.csv to compare it "
            "with the laws on the same chases."
        )


def build_chase_page(result: Result) -> Page:
    """Lay out the result of `ChaseOptions.evaluate`."""
    metrics = result.metrics
    unit = metrics["unit"] or UNKNOWN_UNIT
    page = Page(f"How does {metrics['pursuer']} chase {metrics['target']}?", result)
    page.add_answer(*summarize_findings(metrics))
    if "law" in metrics:
        page.add_figure(
            "simulated",
            partial(plot_simulated_paths, unit=unit),
            "Recorded (solid) and simulated (dashed) paths in plan view, with the parameters fitted "
            "to all chases. Dots mark the starts. The chases include the best and the worst fit.",
        )
        _add_law_section(page, result)
        _add_control_section(page, result)
        _add_camouflage_section(page, result, unit)
        page.add_heading("The recording")
    add_paths_figure(page, result)
    if "law" not in metrics:
        page.add_heading("The recording")
    add_reading_notes(page, result)
    page.add_table("left_out", headers={"chase": "excluded chase", "left_out_because": "reason"})

    page.add_heading("Single chases")
    page.add_text(describe_geometry(metrics))
    for row in metrics["chases"]:
        page.add_figure(
            f"chase_{row['chase']}",
            partial(plot_chase, unit=unit),
            f"Chase {row['chase']}: the paths with lines of sight, the visual error under each kind "
            "of camouflage and the heading error under pure pursuit, and the range.",
        )
    page.add_methods()
    return page


def _summarize_stimuli(result: Result) -> list[str]:
    """Return the stimulus page's answer."""
    metrics = result.metrics
    approaches = result.tables["approaches"].set_index("name")
    errors = approaches["visual_error"].map(format_number)
    speed = f"At a speed of {format_number(metrics['speed'])} {get_unit_term(metrics['unit'])}/s"
    verdict = (
        f"{speed}, the camouflaged approach has no visual error throughout its "
        f"{format_number(approaches['duration'][CAMOUFLAGED])} s."
    )
    if metrics["exposed_from"] is not None:
        verdict = (
            f"{speed}, motion camouflage first fails at {metrics['exposed_from']:.6g} s, and the "
            f"camouflaged approach has a mean visual error of {errors[CAMOUFLAGED]}°."
        )
    return [
        verdict,
        f"The controls at the same speed have mean visual errors of {errors[PURE_PURSUIT]}° (pure "
        f"pursuit) and {errors[CONSTANT_BEARING]}° (constant bearing).",
    ]


def build_stimulus_page(result: Result) -> Page:
    """Lay out the result of `StimulusOptions.evaluate`."""
    metrics = result.metrics
    unit = metrics["unit"] or UNKNOWN_UNIT
    fixed_point = metrics["fixed_point"]
    page = Page(f"Approaches to the track in {metrics['source']}", result)
    page.add_answer(*_summarize_stimuli(result))
    page.add_figure(
        "paths",
        partial(plot_approaches, fixed_point=fixed_point, unit=unit),
        "The approaches in plan view, with their visual error and range over time. Dots mark the ends.",
    )
    page.add_heading("The approaches")
    page.add_table(
        "approaches",
        "paths.csv has the time and position of the target and of each approach in every frame.",
        {
            "name": "approach",
            "duration": "duration (s)",
            "visual_error": "mean visual error (°)",
            "final_range": f"final range ({unit})",
        },
    )
    page.add_animation(
        "paths",
        partial(render_approach_animation, fixed_point=fixed_point, unit=unit),
        "An animation of the approaches.",
    )
    add_reading_notes(page, result)
    page.add_methods()
    return page
