"""Steering laws: simulation, fitting to recorded chases, and replays of those chases."""

from pursuitnet.guidance.classify import Strategy, classify_chase
from pursuitnet.guidance.fit import Fit, fit_laws
from pursuitnet.guidance.laws import LAWS, Law, Parameter, Scene
from pursuitnet.guidance.replay import replay

__all__ = [
    "LAWS",
    "Fit",
    "Law",
    "Parameter",
    "Scene",
    "Strategy",
    "classify_chase",
    "fit_laws",
    "replay",
]
