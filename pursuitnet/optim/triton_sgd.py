"""Per-sample SGD for many perceptrons on a GPU. Import it only where Triton can run.

One warp trains one network, and keeps its weights and velocities in registers for all rows. The
first hidden layer is split into tiles of 8 units, so 40 units need no padding. Scalar loads of
[n, 8] tiles give a 4 x 8 lane layout, in which a reduction takes two or three shuffles.
"""

# Triton builds tuples by concatenation, and cannot unpack them.
# ruff: noqa: RUF005
# mypy: disable-error-code="assignment"

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

_TILE = tl.constexpr(8)
_PREDICTION_ROWS = 250  # per warp; predictions are independent, so a network can use many warps


@triton.jit
def _apply_logistic(net_input):  # type: ignore[no-untyped-def]  # Triton interprets annotations
    return tl.math.fdiv(1.0, 1.0 + tl.math.exp2(-1.4426950408889634 * net_input))


@triton.jit
def _load_tiles(pointers, tile_count: tl.constexpr, stride: tl.constexpr):  # type: ignore[no-untyped-def]
    tiles = ()
    for k in tl.static_range(tile_count):
        tiles = tiles + (tl.load(pointers + k * stride),)
    return tiles


@triton.jit
def _store_tiles(pointers, tiles, stride: tl.constexpr):  # type: ignore[no-untyped-def]
    for k in tl.static_range(len(tiles)):
        tl.store(pointers + k * stride, tiles[k])


# Specialising on alignment would allow vector loads, which select a slower lane layout.
@triton.jit(
    do_not_specialize=["row_count", "rows_per_warp"],
    do_not_specialize_on_alignment=["layer1", "layer2", "layer3", "inputs", "targets", "outputs"],
)
def _process_rows(  # type: ignore[no-untyped-def]
    layer1, layer2, layer3, inputs, targets, outputs, rates, momenta, loss_sums,
    row_count, rows_per_warp,
    input_size: tl.constexpr, size1: tl.constexpr, size2: tl.constexpr, output_size: tl.constexpr,
    input_width: tl.constexpr, tile_count: tl.constexpr, width2: tl.constexpr, train: tl.constexpr,
):  # fmt: skip
    """Run the rows through one network and, if `train`, update it after each row.

    wN, vN, hN and deltaN are layer N's weights, velocities, activations and error gradients.
    """
    run = tl.program_id(0).to(tl.int64)
    input_index = tl.arange(0, input_width)[:, None]
    unit2 = tl.arange(0, width2)[:, None]
    column = tl.arange(0, _TILE)[None, :]
    stride1: tl.constexpr = input_width * _TILE
    stride2: tl.constexpr = width2 * _TILE
    pointers1 = layer1 + run * 2 * tile_count * stride1 + input_index * _TILE + column
    pointers2 = layer2 + run * 2 * tile_count * stride2 + unit2 * _TILE + column
    pointers3 = layer3 + run * 2 * stride2 + unit2 * _TILE + column
    w1 = _load_tiles(pointers1, tile_count, stride1)
    w2 = _load_tiles(pointers2, tile_count, stride2)
    w3 = tl.load(pointers3)
    if train:
        v1 = _load_tiles(pointers1 + tile_count * stride1, tile_count, stride1)
        v2 = _load_tiles(pointers2 + tile_count * stride2, tile_count, stride2)
        v3 = tl.load(pointers3 + stride2)
        rate = tl.load(rates + run)
        momentum = tl.load(momenta + run)
        squared_errors = tl.zeros((1, _TILE), tl.float32)
    is_output = column < output_size
    is_bias = column == _TILE - 1
    is_input = input_index < input_size
    input_padding = (input_index == input_size).to(tl.float32)  # the bias input, and then zeros
    input_pointers = inputs + run * row_count * input_size + input_index
    output_offsets = run * row_count * output_size + column
    first_row = tl.program_id(1) * rows_per_warp
    next_x = tl.load(input_pointers + first_row * input_size, is_input, input_padding)
    for row in range(first_row, tl.minimum(first_row + rows_per_warp, row_count)):
        x = next_x
        next_row = tl.minimum(row + 1, row_count - 1)
        next_x = tl.load(input_pointers + next_row * input_size, is_input, input_padding)
        if train:
            target = tl.load(targets + output_offsets + row * output_size, is_output, 0.0)
        h1 = ()
        products = tl.where(is_bias, w3, 0.0)
        for k in tl.static_range(tile_count):
            activation = _apply_logistic(tl.sum(w1[k] * x, 0, keep_dims=True))
            if (k + 1) * _TILE > size1:
                activation = tl.where(column + k * _TILE < size1, activation, 0.0)
            h1 = h1 + (activation,)
            products += w2[k] * activation
        # Unit `size2` is the constant 1 that carries the output bias. Later units are 0.
        h2 = _apply_logistic(tl.sum(products, 1, keep_dims=True))
        h2 = tl.where(unit2 < size2, h2, (unit2 == size2).to(tl.float32))
        y = _apply_logistic(tl.sum(w3 * h2, 0, keep_dims=True))
        tl.store(outputs + output_offsets + row * output_size, y, is_output)
        if train:
            error = tl.where(is_output, y - target, 0.0)
            squared_errors += error * error
            delta3 = error * (y - y * y)
            delta2 = tl.sum(w3 * delta3, 1, keep_dims=True) * (h2 - h2 * h2)
            v3 = momentum * v3 + tl.where(is_bias, delta2, h2 * delta3)
            w3 -= rate * v3
            new_w1 = ()
            new_v1 = ()
            new_w2 = ()
            new_v2 = ()
            for k in tl.static_range(tile_count):
                delta1 = tl.sum(w2[k] * delta2, 0, keep_dims=True) * (h1[k] - h1[k] * h1[k])
                new_v1 = new_v1 + (momentum * v1[k] + x * delta1,)
                new_v2 = new_v2 + (momentum * v2[k] + delta2 * h1[k],)
                new_w1 = new_w1 + (w1[k] - rate * new_v1[k],)
                new_w2 = new_w2 + (w2[k] - rate * new_v2[k],)
            w1 = new_w1
            v1 = new_v1
            w2 = new_w2
            v2 = new_v2
    if train:
        _store_tiles(pointers1, w1, stride1)
        _store_tiles(pointers1 + tile_count * stride1, v1, stride1)
        _store_tiles(pointers2, w2, stride2)
        _store_tiles(pointers2 + tile_count * stride2, v2, stride2)
        tl.store(pointers3, w3)
        tl.store(pointers3 + stride2, v3)
        mean_loss = 0.5 * tl.sum(squared_errors) / row_count
        tl.store(loss_sums + run, tl.load(loss_sums + run) + mean_loss)


def _to_tiles(matrix: Tensor, row_count: int, tile_count: int) -> Tensor:
    """Convert [runs, rows, columns] to zero-padded [runs, tile_count, row_count, 8]."""
    padded = pad(matrix, (0, 8 * tile_count - matrix.shape[2], 0, row_count - matrix.shape[1]))
    return padded.unflatten(2, (tile_count, 8)).transpose(1, 2)


class TritonOnlineSGD:
    """A `BatchedSGD` for networks with two hidden layers, with the arguments of `HostOnlineSGD`."""

    def __init__(
        self, parameters: Sequence[Tensor], rates: Sequence[float], momenta: Sequence[float]
    ) -> None:
        self.parameters = list(parameters)
        self.velocities = [torch.zeros_like(parameter) for parameter in parameters]
        self._sizes = (parameters[0].shape[2], *(bias.shape[1] for bias in parameters[1::2]))
        self._input_width = triton.next_power_of_2(self._sizes[0] + 1)
        self._tile_count = triton.cdiv(self._sizes[1], 8)
        self._width2 = triton.next_power_of_2(self._sizes[2] + 1)
        self._rates = parameters[0].new_tensor(rates)
        self._momenta = parameters[0].new_tensor(momenta)
        self.loss_sums = torch.zeros_like(self._rates)

    def _pack(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Return each layer as tiles. The last has the output weights, and layer 2's bias in column 7."""
        weight1, bias1, weight2, bias2, weight3, bias3 = tensors
        last = pad(torch.cat([weight3, bias3[..., None]], 2).mT, (0, 8 - self._sizes[3]))
        last[:, : self._sizes[2], 7] = bias2
        first = torch.cat([weight1, bias1[..., None]], 2).mT
        return [
            _to_tiles(first, self._input_width, self._tile_count),
            _to_tiles(weight2, self._width2, self._tile_count),
            _to_tiles(last, self._width2, 1),
        ]

    def _unpack(self, layers: Sequence[Tensor]) -> list[Tensor]:
        """Invert `_pack`."""
        input_size, size1, size2, output_size = self._sizes
        first, second, last = (tiles.transpose(1, 2).flatten(2) for tiles in layers)
        return [
            first[:, :input_size, :size1].mT,
            first[:, input_size, :size1],
            second[:, :size2, :size1],
            last[:, :size2, 7],
            last[:, :size2, :output_size].mT,
            last[:, size2, :output_size],
        ]

    @contextmanager
    def load_weights(self) -> Iterator[None]:
        """Copy the state to the kernel's layout within a block, and copy it back afterwards."""
        pairs = zip(self._pack(self.parameters), self._pack(self.velocities), strict=True)
        self._layers = [torch.stack(pair, 1).contiguous() for pair in pairs]
        self.loss_sums.zero_()
        yield
        for index, tensors in enumerate((self.parameters, self.velocities)):
            values = self._unpack([layer[:, index] for layer in self._layers])
            for tensor, value in zip(tensors, values, strict=True):
                tensor.copy_(value)

    def train_rows(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Train on each run's rows in order, and return each row's outputs before its update."""
        return self._launch(inputs, targets.contiguous())

    def predict_rows(self, inputs: Tensor) -> Tensor:
        """Return the outputs [runs * rows, outputs] for `inputs` [runs * rows, inputs]."""
        return self._launch(inputs, None)

    def _launch(self, inputs: Tensor, targets: Tensor | None) -> Tensor:
        run_count = len(self._rates)
        row_count = len(inputs) // run_count
        rows_per_warp = _PREDICTION_ROWS if targets is None else row_count
        outputs = inputs.new_empty(len(inputs), self._sizes[3])
        with torch.cuda.device_of(inputs):
            _process_rows[run_count, triton.cdiv(row_count, rows_per_warp)](
                *self._layers,
                inputs.contiguous(),
                targets,
                outputs,
                self._rates,
                self._momenta,
                self.loss_sums,
                row_count,
                rows_per_warp,
                *self._sizes,
                self._input_width,
                self._tile_count,
                self._width2,
                targets is not None,
                num_warps=1,
            )
        return outputs
