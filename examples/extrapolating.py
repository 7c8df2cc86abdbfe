"""A pursuer of your own, for docs/guides/build.md."""

import torch


class Extrapolating:
    """Targets the evader's next position, if it repeats `share` of its last turn."""

    name = "extrapolating pursuer"
    deterministic = True

    def __init__(self, share):
        self.share = share

    def start(self, warmup, generator):
        def compute_target(senses):
            return senses.offset + senses.evader_heading * torch.exp(1j * self.share * senses.turn)

        return compute_target
