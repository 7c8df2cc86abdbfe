"""Batches of recurrent tanh networks, stored as padded tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pursuitnet.core import State, require
from pursuitnet.kernels.dense import DenseRecurrent
from pursuitnet.kernels.recurrent import SparseRecurrent

Networks = SparseRecurrent | DenseRecurrent
BatchIndex = slice | Tensor | list[int]
TURN_SCALE = math.pi  # radians per unit of network output


@dataclass(frozen=True)
class Genomes:
    """A batch of network genomes, indexed like the first dimension of a tensor.

    Node 0 is the bias. The inputs, the outputs and the slots for hidden nodes follow it.

    Args:
        weights: Link weights [genomes, target, source], float32; 0 where there is no link.
        links: Mask of the links that exist [genomes, target, source].
        nodes: Mask of the slots that hold a node [genomes, slots].
        inputs: The number of input nodes.
        outputs: The number of output nodes.
    """

    weights: Tensor
    links: Tensor
    nodes: Tensor
    inputs: int = 0
    outputs: int = 1

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: BatchIndex) -> "Genomes":
        if isinstance(index, slice):
            return self._map_tensors(lambda tensor: tensor[index])
        rows = torch.arange(len(self), device=self.nodes.device)[index]
        return self._map_tensors(lambda tensor: tensor.index_select(0, rows))

    def to(self, device: torch.device | str) -> "Genomes":
        """Return the genomes on `device`."""
        return self._map_tensors(lambda tensor: tensor.to(device))

    def _map_tensors(self, function: Callable[[Tensor], Tensor]) -> "Genomes":
        return replace(
            self,
            weights=function(self.weights),
            links=function(self.links),
            nodes=function(self.nodes),
        )

    @property
    def first_hidden(self) -> int:
        """The index of the first slot for a hidden node."""
        return 1 + self.inputs + self.outputs

    @property
    def hidden_count(self) -> Tensor:
        """The number of hidden nodes [genomes]."""
        return self.nodes[:, self.first_hidden :].sum(1)

    @property
    def link_count(self) -> Tensor:
        """The number of links [genomes]."""
        return self.links.sum((1, 2))

    def compute_legal_link_mask(self) -> Tensor:
        """Return the mask [genomes, target, source] of the links that are allowed.

        A link can join any two nodes, but its target cannot be the bias or an input.
        """
        mask = compute_pair_mask(self.nodes)
        mask[:, : 1 + self.inputs] = False
        return mask

    def compute_equality_mask(self, other: "Genomes") -> Tensor:
        """Return a mask [genomes] of those that equal the genome at the same index of `other`."""
        if self.weights.shape != other.weights.shape:
            return self.nodes.new_zeros(len(self))
        has_equal_links = (self.links == other.links) & (self.weights == other.weights)
        return has_equal_links.flatten(1).all(1) & (self.nodes == other.nodes).all(1)

    def resize(self, inputs: int, max_hidden: int) -> "Genomes":
        """Return a single genome with a new number of slots, and the same dynamics.

        Args:
            inputs: The new number of inputs. The added inputs have no links.
            max_hidden: The new number of slots for hidden nodes.

        Raises:
            InputError: The genome has more inputs or hidden nodes than that.
        """
        hidden_count = int(self.hidden_count)
        require(
            self.inputs <= inputs, f"the genome has {self.inputs} inputs, expected at most {inputs}"
        )
        require(
            hidden_count <= max_hidden,
            f"the genome has {hidden_count} hidden nodes, more than gnarl.max_hidden={max_hidden}",
        )
        slot_count = 1 + inputs + self.outputs + max_hidden
        old_slots = self.nodes[0].nonzero()[:, 0]
        new_slots = torch.arange(len(old_slots))
        new_slots[1 + self.inputs :] += inputs - self.inputs
        weights = torch.zeros(1, slot_count, slot_count)
        links = torch.zeros(1, slot_count, slot_count, dtype=torch.bool)
        weights[0, new_slots[:, None], new_slots] = self.weights[0, old_slots[:, None], old_slots]
        links[0, new_slots[:, None], new_slots] = self.links[0, old_slots[:, None], old_slots]
        nodes = torch.arange(slot_count)[None] <= new_slots[-1]
        return Genomes(weights, links, nodes, inputs, self.outputs)

    def build_networks(self, indices: Tensor | None = None) -> Networks:
        """Build a network in its zero state for each genome, or for each genome in `indices`."""
        network_type = SparseRecurrent if self.weights.is_cpu else DenseRecurrent
        return network_type(self.weights, self.inputs, self.outputs, indices)

    def turns(self, steps: int) -> Tensor:
        """Return the turns [genomes, steps] in radians, from a zero state and with zero inputs."""
        return generate_turns(self.build_networks(), steps)

    def state_dict(self) -> State:
        """Return the genomes on the CPU, in a sparse format."""
        return {
            "nodes": self.nodes.cpu().clone(),
            "links": self.links.flatten().nonzero()[:, 0].cpu(),
            "weights": self.weights[self.links].cpu(),
            "inputs": self.inputs,
            "outputs": self.outputs,
        }

    @staticmethod
    def from_state_dict(state: State) -> "Genomes":
        """Rebuild genomes on the CPU from the result of `state_dict`."""
        genome_count, slot_count = state["nodes"].shape
        links = torch.zeros(genome_count, slot_count, slot_count, dtype=torch.bool)
        links.view(-1)[state["links"]] = True
        weights = torch.zeros(links.shape).masked_scatter_(links, state["weights"])
        return Genomes(weights, links, state["nodes"], state["inputs"], state["outputs"])


def compute_pair_mask(nodes: Tensor) -> Tensor:
    """Return the mask [genomes, target, source] of pairs with both ends in the mask `nodes`."""
    node_bytes = nodes.view(torch.uint8)  # torch is faster on uint8 than on bool
    return (node_bytes[:, :, None] & node_bytes[:, None, :]).view(torch.bool)


def generate_turns(networks: Networks, steps: int, inputs: Tensor | None = None) -> Tensor:
    """Advance `networks`, and return their first output as turns [networks, steps] in radians.

    `inputs` [networks, inputs] is constant for all `steps`, and zero by default.
    """
    return networks.run(steps, inputs)[..., 0].mul_(TURN_SCALE)


def concatenate_genomes(batches: Sequence[Genomes]) -> Genomes:
    """Concatenate `batches`, which must have equal numbers of inputs, outputs and slots."""
    return replace(
        batches[0],
        weights=torch.cat([batch.weights for batch in batches]),
        links=torch.cat([batch.links for batch in batches]),
        nodes=torch.cat([batch.nodes for batch in batches]),
    )


def interleave_genomes(batches: Sequence[Genomes]) -> Genomes:
    """Merge `batches` of equal length, so that genome i is from batch i % len(batches)."""
    genomes = concatenate_genomes(batches)
    return genomes[torch.arange(len(genomes)).view(len(batches), -1).T.flatten()]
