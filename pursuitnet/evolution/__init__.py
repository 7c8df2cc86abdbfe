"""Genomes of recurrent networks and their evolution, independent of any game."""

from pursuitnet.evolution.diversity import Diversity
from pursuitnet.evolution.genomes import Genomes, concatenate_genomes
from pursuitnet.evolution.gnarl import Gnarl
from pursuitnet.evolution.search import Generation, Population, Search, Truncation

__all__ = [
    "Diversity",
    "Generation",
    "Genomes",
    "Gnarl",
    "Population",
    "Search",
    "Truncation",
    "concatenate_genomes",
]
