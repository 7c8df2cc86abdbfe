"""Classification of body parts by their names."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache


class Region(IntEnum):
    """A part's region of the body. A lower value represents the animal's position better."""

    CENTER = 0
    TRUNK = 1
    AXIS = 2  # the head and the base of the tail
    UNKNOWN = 3
    LIMB = 4  # or any other part that is off the body axis


_CENTER = re.compile("centroid|center|centre|thorax|body")
_TRUNK = re.compile(
    "centroid|cent(er|re)|thora(x|cic)|body|trunk|torso|sternum|lumbar|spine|chest|pelvis|sacrum"
    r"|abdomen|dorsum|keel|pronotum|swimbladder|\b(com|root|(mid ?)?(back|hips?|mid|middle)$)"
)
_HEAD = re.compile("head|neck|nape|nose|snout|beak|mouth")
_TAIL_BASE = re.compile("tail ?(base|root|start|head)|base ?(of )?tail")
_LIMB = re.compile(
    "wing|wrist|elbow|shoulder|knee|ankle|foot|feet|finger|thumb|digit|antenn|tail|whisker|tongue"
    "|fem(ur|oral)|tibia|tars|humer(us|al)|thigh|flipper|limb|heel|claw|hoof"
    r"|\b([lr]|left|right)?(fore|mid|hind|front|back|upper|lower)?(leg|paw|arm|hand|toe|fin|ear|eye)"
    r"(s|[lr]|left|right)?\b"
)
_SIDE = re.compile(r"\b(left|right|[lr]\b)")


@lru_cache(4096)
def classify_part(part: str) -> Region:
    """Return the region that the name `part` denotes."""
    text = _split_name(part)
    if _CENTER.fullmatch(text):
        return Region.CENTER
    if _SIDE.search(text):
        return Region.LIMB
    if _TAIL_BASE.search(text):
        return Region.AXIS
    if _LIMB.search(text):  # before the head, because a femur also has a head and a neck
        return Region.LIMB
    if _HEAD.search(text):
        return Region.AXIS
    return Region.TRUNK if _TRUNK.search(text) else Region.UNKNOWN


def find_mirrored_pair(parts: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of the first two `parts` whose names differ only in left and right."""
    texts = [_SIDE.sub(lambda match: f"<{match[0][0]}>", _split_name(part)) for part in parts]
    for index, text in enumerate(texts):
        mirrored = text.replace("<l>", "<r>")
        if mirrored != text and mirrored in texts:
            return index, texts.index(mirrored)
    return None


def _split_name(part: str) -> str:
    """Return the lower-case words of a name such as wingTip_L2, separated by spaces."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", part)).casefold()
