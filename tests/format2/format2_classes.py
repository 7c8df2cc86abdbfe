"""A user's classes, which the runs named user_* were trained with."""

import torch
from torch import nn

from pursuitnet.camouflage import Action


class Lead:
    deterministic = True

    def __init__(self, steps):
        self.steps = steps

    def start(self, warmup, generator):
        return lambda senses: senses.offset + self.steps * senses.evader_heading


class LinearShadower(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(1, 2)

    def initial_memory(self):
        return torch.zeros(1)

    def forward(self, bearing, memory):
        move, rotation = self.head(bearing).chunk(2, dim=1)
        return Action(0.1 * move, 0.01 * rotation, memory)
