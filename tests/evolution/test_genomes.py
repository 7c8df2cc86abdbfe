import torch

from pursuitnet.core import create_generator
from pursuitnet.evolution import Gnarl


def test_resize_preserves_turns():
    gnarl = Gnarl(4, first_weight=2)
    generator = create_generator(0)
    genomes = gnarl.mutate(gnarl.create_population(0, 1, generator), torch.zeros(4), generator)
    for index in range(4):
        genome = genomes[[index]]
        assert torch.equal(genome.resize(3, 20).turns(300), genome.turns(300))
