"""Parsing and quoting of overrides, against Hydra's own parser."""

from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st

from pursuitnet.config.overrides import Override, Overrides

TEXT = st.text("ab /\\'\",=é(", min_size=1, max_size=8)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(TEXT, min_size=1, max_size=3))
def test_quoted_values_round_trip_through_hydra(values):
    override = Override("", "prey.path", None).replace_values(values)
    (parsed,) = OverridesParser.create().parse_overrides([str(override)])
    items = [item.text for item in parsed.sweep_iterator()] if len(values) > 1 else [parsed.value()]
    assert items == values
    assert override.split_values() == values


def test_parse_preserves_arguments():
    arguments = ["++a.b=c=d", "~prey", "--cfg", "seed=1", "seed='2'"]
    overrides = Overrides.parse(arguments)
    assert overrides.to_arguments() == arguments
    assert (overrides[0].key, overrides[0].group, overrides[0].value) == ("a.b", "a", "c=d")
    assert overrides.get("seed") == "2" and overrides.get("prey") is None
