import copy
import itertools

import pytest
import torch
from torch import nn

from pursuitnet.optim.online_sgd import OnlineSGD


@pytest.mark.parametrize(
    "layer_sizes", [(8, 40, 25, 1), (15, 40, 25, 2), (3, 5, 9, 10), (2, 3, 1), (7, 3, 9, 2, 1)]
)
def test_online_sgd_matches_torch_sgd(layer_sizes):
    torch.manual_seed(0)
    network = nn.Sequential()
    for fan_in, fan_out in itertools.pairwise(layer_sizes):
        network.extend([nn.Linear(fan_in, fan_out), nn.Sigmoid()])
    reference_network = copy.deepcopy(network)
    inputs = 3 * torch.randn(120, layer_sizes[0])
    targets = torch.rand(120, layer_sizes[-1])

    online_sgd = OnlineSGD(list(network.parameters()), learning_rate=0.5, momentum=0.6)
    batches = zip(inputs.split(50), targets.split(50), strict=True)
    outputs = torch.cat([online_sgd(*batch)[0] for batch in batches])

    optimizer = torch.optim.SGD(reference_network.parameters(), lr=0.5, momentum=0.6)
    for row, target, output in zip(inputs, targets, outputs, strict=True):
        optimizer.zero_grad()
        expected_output = reference_network(row)
        torch.testing.assert_close(output, expected_output.detach())
        (0.5 * (expected_output - target).square().sum()).backward()
        optimizer.step()
    torch.testing.assert_close(network.state_dict(), reference_network.state_dict())


@pytest.mark.parametrize(
    ("input_shape", "target_shape"), [((2, 2), (2, 10)), ((2, 3), (2, 9)), ((2, 3), (1, 10))]
)
def test_online_sgd_rejects_mismatched_shapes(input_shape, target_shape):
    network = nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 9), nn.Linear(9, 10))
    online_sgd = OnlineSGD(list(network.parameters()), learning_rate=0.1, momentum=0)
    with pytest.raises(ValueError, match=r"must have shapes \(2, 3\) and \(2, 10\), got"):
        online_sgd(torch.zeros(input_shape), torch.zeros(target_shape))
