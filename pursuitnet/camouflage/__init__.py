"""Motion camouflage (Anderson and McOwan 2003)."""

from pursuitnet.camouflage.arena import Arena, Trials, draw_trials
from pursuitnet.camouflage.env import Environment
from pursuitnet.camouflage.hoverfly import SyntheticHoverfly
from pursuitnet.camouflage.laws import (
    CONSTANT_VELOCITY,
    NON_PREDICTIVE,
    TEACHER,
    ProportionalNavigation,
    PurePursuit,
    TurnBack,
)
from pursuitnet.camouflage.minibatch import MinibatchLearner
from pursuitnet.camouflage.online import OnlineLearner
from pursuitnet.camouflage.prey import HeldOut, Prey, RegularPrey, StochasticPrey
from pursuitnet.camouflage.reckoning import ReckoningShadower
from pursuitnet.camouflage.recorded import RecordedPrey
from pursuitnet.camouflage.rollout import Chase, rollout
from pursuitnet.camouflage.shadower import Action, PaperShadower, Shadower
from pursuitnet.camouflage.steering import SteeringShadower
from pursuitnet.camouflage.stream import TrialStream
from pursuitnet.camouflage.trainer import CamouflageTrainer

__all__ = [
    "CONSTANT_VELOCITY",
    "NON_PREDICTIVE",
    "TEACHER",
    "Action",
    "Arena",
    "CamouflageTrainer",
    "Chase",
    "Environment",
    "HeldOut",
    "MinibatchLearner",
    "OnlineLearner",
    "PaperShadower",
    "Prey",
    "ProportionalNavigation",
    "PurePursuit",
    "ReckoningShadower",
    "RecordedPrey",
    "RegularPrey",
    "Shadower",
    "SteeringShadower",
    "StochasticPrey",
    "SyntheticHoverfly",
    "TrialStream",
    "Trials",
    "TurnBack",
    "draw_trials",
    "rollout",
]
