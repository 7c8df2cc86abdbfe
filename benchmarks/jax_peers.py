"""Our workloads, jitted in JAX. Each `create_` function returns a callable that blocks until done."""

import math

import jax
import jax.numpy as jnp
import torch


def _convert_networks(shadower):
    return [[jnp.asarray(x.detach()) for x in net.parameters()] for net in shadower.children()]


def create_online_updates(shadower, row_count, run_count=None, unroll=1):
    """The three networks' per-sample updates on precomputed rows, vmapped if `run_count` is given."""
    networks = _convert_networks(shadower)

    def compute_loss(networks, inputs, target):
        loss = 0
        for network in networks:
            activations = inputs
            for weight, bias in zip(network[::2], network[1::2], strict=True):
                activations = jax.nn.sigmoid(weight @ activations + bias)
            loss += 0.5 * jnp.sum((activations - target) ** 2)
        return loss

    def update_weights(state, row):
        weights, velocities = state
        gradients = jax.grad(compute_loss)(weights, *row)
        velocities = jax.tree.map(lambda v, g: 0.1 * v + g, velocities, gradients)
        return (jax.tree.map(lambda w, v: w - 0.05 * v, weights, velocities), velocities), None

    def train_rows(state, rows):
        return jax.lax.scan(update_weights, state, rows, unroll=unroll)[0]

    input_count = networks[0][0].shape[1]
    rows = (jnp.asarray(torch.randn(row_count, input_count)), jnp.asarray(torch.rand(row_count)))
    arguments = ((networks, jax.tree.map(jnp.zeros_like, networks)), rows)
    if run_count:
        arguments = jax.tree.map(lambda x: jnp.repeat(x[None], run_count, 0), arguments)
    compiled = jax.jit(jax.vmap(train_rows) if run_count else train_rows)
    return lambda: jax.block_until_ready(compiled(*arguments))


def create_unroll(weights, step_count, sparse):
    """Recurrent tanh networks, whose callable returns their outputs [steps, networks]."""
    network_count, node_count, _ = weights.shape
    network, target, source = weights.nonzero().T.numpy()
    matrices = jnp.asarray(weights)
    link_weights = jnp.asarray(weights[weights != 0])

    def compute_net_inputs(state):
        if not sparse:
            return jnp.einsum("nij,nj->ni", matrices, state)
        products = link_weights * state.ravel()[network * node_count + source]
        sums = jax.ops.segment_sum(products, network * node_count + target, state.size, True)
        return sums.reshape(network_count, node_count)

    def step_networks(state, _):
        state = jnp.tanh(compute_net_inputs(state)).at[:, 0].set(1)
        return state, state[:, 1]

    compiled = jax.jit(lambda state: jax.lax.scan(step_networks, state, length=step_count)[1])
    initial_state = jnp.zeros((network_count, node_count)).at[:, 0].set(1)
    return lambda: compiled(initial_state).block_until_ready()


def create_minibatch_updates(shadower, batch_size, update_count):
    """The three networks' updates by Adam, on one precomputed batch."""
    networks = _convert_networks(shadower)
    inputs = jnp.asarray(torch.randn(batch_size, networks[0][0].shape[1]))
    targets = jnp.asarray(torch.rand(batch_size, 1))

    def compute_loss(networks):
        loss = 0
        for network in networks:
            activations = inputs
            for weight, bias in zip(network[::2], network[1::2], strict=True):
                activations = jax.nn.sigmoid(activations @ weight.T + bias)
            loss += jnp.abs(activations - targets).mean()
        return loss

    def update_weights(state, _):
        weights, means, squares = state
        gradients = jax.grad(compute_loss)(weights)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, squares, gradients)
        weights = jax.tree.map(
            lambda w, m, v: w - 1e-3 * m / (jnp.sqrt(v) + 1e-8), weights, means, squares
        )
        return (weights, means, squares), None

    compiled = jax.jit(lambda state: jax.lax.scan(update_weights, state, length=update_count)[0])
    zeros = jax.tree.map(jnp.zeros_like, networks)
    return lambda: jax.block_until_ready(compiled((networks, zeros, zeros)))


def create_pure_pursuit(arena, trials):
    """The equivalent of `timing.simulate_pure_pursuit`. Vectors are lists of components."""

    def dot(a, b):
        return sum(x * y for x, y in zip(a, b, strict=True))

    def combine(scale_a, a, scale_b, b):
        return [scale_a * x + scale_b * y for x, y in zip(a, b, strict=True)]

    def simulate_trials(paths, poses):
        def simulate_step(state, prey):
            position, axes = state
            body_vector = [dot(axis, combine(1, prey[0], -1, position)) for axis in axes]
            angles = [jnp.arctan2(body_vector[1], body_vector[0])]
            angles += [jnp.arctan2(up, jnp.hypot(*body_vector[:2])) for up in body_vector[2:]]
            forward, *lateral_axes = axes
            for k, angle in enumerate(angles):
                cos, sin = jnp.cos(angle), jnp.sin(angle)
                forward, lateral_axes[k] = (
                    combine(cos, forward, sin, lateral_axes[k]),
                    combine(cos, lateral_axes[k], -sin, forward),
                )
            position = combine(1, position, arena.speed, forward)
            a = combine(1, position, -1, prey[1])
            b = combine(1, poses[0], -1, prey[1])
            length_a, length_b = jnp.sqrt(dot(a, a)), jnp.sqrt(dot(b, b))
            chord, bisector = (combine(length_b, a, sign * length_a, b) for sign in (-1, 1))
            error = 2 * jnp.arctan2(jnp.sqrt(dot(chord, chord)), jnp.sqrt(dot(bisector, bisector)))
            return (position, [forward, *lateral_axes]), error

        initial_state = (list(poses[1]), [list(axis) for axis in poses[2:]])
        return jax.lax.scan(simulate_step, initial_state, (paths[:-1], paths[1:]))[1]

    arguments = (jnp.asarray(trials.paths.permute(2, 0, 1).numpy()), jnp.asarray(trials.poses))
    compiled = jax.jit(simulate_trials)
    return lambda: compiled(*arguments).block_until_ready()


def create_games(turns, order=4, horizon=37, warmup=10_000):
    """The statistical pursuer's fit and game in float32, whose callable returns the mean distances."""
    context_count = 8**order

    def play_game(turns):
        symbols = jnp.floor(turns / (math.pi / 4) + 0.5).astype(int) % 8
        contexts = jnp.zeros_like(symbols)
        predictions = jnp.zeros(1, int)
        for k in range(order + 1):
            if k:
                contexts += jnp.roll(symbols, k) * 8 ** (k - 1)
            counts = jnp.zeros((8**k, 8), int).at[contexts[k:warmup], symbols[k:warmup]].add(1)
            backoff = jnp.tile(predictions, 8 if k else 1)
            predictions = jnp.where(counts.any(1), counts.argmax(1), backoff)
        directions = jnp.exp(1j * math.pi / 4 * jnp.arange(8))

        def predict_step(state, _):
            context, sector, point = state
            symbol = predictions[context]
            sector = (sector + symbol) % 8
            point += directions[sector]
            return ((context * 8 + symbol) % context_count, sector, point), point

        game_contexts = contexts[warmup:]
        initial_prediction = (game_contexts, 0 * game_contexts, 0j * game_contexts)
        paths = jax.lax.scan(predict_step, initial_prediction, length=horizon)[1].T
        headings = jnp.exp(1j * jnp.cumsum(turns[warmup:]))
        squared_reach = (jnp.arange(1, horizon + 1) - 1e-4) ** 2

        def play_step(state, step_inputs):
            offset, evader_heading, pursuer_heading = state
            path, next_heading = step_inputs
            points = offset + path * evader_heading
            target = points[jnp.argmax(points.real**2 + points.imag**2 < squared_reach)]
            pursuer_heading = jnp.where(abs(target) > 1e-4, target / abs(target), pursuer_heading)
            offset += next_heading - pursuer_heading
            return (offset, next_heading, pursuer_heading), abs(offset)

        initial_state = tuple(jnp.complex64(value) for value in (0, 1, -1))
        return jax.lax.scan(play_step, initial_state, (paths, headings))[1].mean()

    compiled = jax.jit(jax.vmap(play_game))
    device_turns = jnp.asarray(turns)
    return lambda: compiled(device_turns).block_until_ready()
