"""Property tests of the geometry functions, against SciPy, NumPy and closed forms."""

import cmath
import math

import numpy as np
import pytest
import torch
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from pursuitnet.core import create_generator, geometry

deterministic = settings(derandomize=True, deadline=None, database=None, max_examples=40)
both_dims = pytest.mark.parametrize("dims", [2, 3])

ANGLES = st.floats(-math.pi, math.pi)
ANGLE_PAIRS = st.tuples(ANGLES, ANGLES)
# Components are 0 or at least 0.001 in magnitude, so their squares do not underflow.
COMPONENTS = st.integers(-100_000, 100_000).map(lambda value: value / 1000)
VECTORS = st.tuples(COMPONENTS, COMPONENTS, COMPONENTS).map(np.array)


def to_column(values):
    """Return one vector as a float64 batch [len(values), 1]."""
    return torch.tensor(np.asarray(values), dtype=torch.float64)[:, None]


def to_array(batch):
    """Return the only item of a batch [..., 1]."""
    return batch[..., 0].numpy()


def pad_to_3d(vector):
    return np.pad(vector, (0, 3 - len(vector)))


def create_rotation(angles):
    """Return a yaw about z, then a pitch up, which is negative about the new y axis."""
    yaw, pitch, _ = pad_to_3d(angles)
    return Rotation.from_euler("ZY", [yaw, -pitch])


def to_axes(rotation, dims):
    """Return the body axes [dims, dims, 1] of a SciPy rotation."""
    return torch.tensor(rotation.as_matrix().T[:dims, :dims])[..., None]


def compute_reference_angle(a, b):
    """Return the angle between non-zero vectors by Kahan's formula, which is accurate everywhere."""
    a = a / np.linalg.norm(a)
    b = b / np.linalg.norm(b)
    return 2 * math.atan2(np.linalg.norm(a - b), np.linalg.norm(a + b))


@both_dims
@deterministic
@given(a=VECTORS, b=VECTORS)
def test_dot_norm_and_cross_match_numpy(dims, a, b):
    a = a[:dims]
    b = b[:dims]
    expected_cross = np.cross(pad_to_3d(a), pad_to_3d(b))
    if dims == 2:
        expected_cross = expected_cross[2:]
    assert_allclose(to_array(geometry.dot(to_column(a), to_column(b))), a @ b, atol=1e-9)
    assert_allclose(to_array(geometry.norm(to_column(a))), np.linalg.norm(a), rtol=1e-12)
    assert_allclose(to_array(geometry.cross(to_column(a), to_column(b))), expected_cross, atol=1e-9)


@deterministic
@given(value=st.floats(0, 2.0**100, width=32, allow_subnormal=False))
def test_sqrt_is_accurate_in_and_out_of_inference_mode(value):
    for is_inference in (False, True):
        with torch.inference_mode(is_inference):
            root = geometry.sqrt(torch.tensor([value]))
        assert root.dtype == torch.float32
        assert_allclose(root.item(), math.sqrt(value), rtol=2e-7)


@deterministic
@given(angle=st.floats(-1000, 1000))
@example(angle=3 * math.pi)
def test_wrap_angle_preserves_direction_within_half_turn(angle):
    wrapped = geometry.wrap_angle(to_column([angle])).item()
    assert abs(wrapped) <= math.pi + 1e-12
    assert cmath.exp(1j * wrapped) == pytest.approx(cmath.exp(1j * angle), abs=1e-12)


@deterministic
@given(angle=st.floats(-3, 3, width=32))
def test_wrap_angle_is_exact_for_angles_in_range(angle):
    assert geometry.wrap_angle(torch.tensor(angle)).item() == angle


@both_dims
@deterministic
@given(angles=ANGLE_PAIRS)
def test_to_direction_matches_scipy(dims, angles):
    angles = angles[: dims - 1]
    expected = create_rotation(angles).apply([1, 0, 0])[:dims]
    assert_allclose(to_array(geometry.to_direction(to_column(angles))), expected, atol=1e-12)


@both_dims
@deterministic
@given(azimuth=st.floats(-3.14, 3.14), elevation=st.floats(-1.5, 1.5), length=st.floats(0.01, 100))
def test_to_angles_recovers_scipy_angles(dims, azimuth, elevation, length):
    angles = (azimuth, elevation)[: dims - 1]
    vector = create_rotation(angles).apply([length, 0, 0])[:dims]
    assert_allclose(to_array(geometry.to_angles(to_column(vector))), angles, atol=1e-12)


def test_undefined_angles_are_zero():
    assert geometry.to_angles(to_column([-0.0, 0, 2])).flatten().tolist() == [0, math.pi / 2]
    assert geometry.to_angles(to_column([-0.0, 0])).item() == 0
    assert geometry.compute_angle(to_column([0, 0]), to_column([-1, -1])).item() == 0


def test_rotate_is_yaw_then_pitch_for_batches():
    angles = torch.rand(2, 2, 20, dtype=torch.float64, generator=create_generator(0)) * 3 - 1.5
    axes = torch.eye(3, dtype=torch.float64)[..., None].expand(3, 3, 20)
    expected = Rotation.identity(20)
    for yaw, pitch in angles:
        axes = geometry.rotate(axes, torch.stack([yaw, pitch]))
        expected = expected * Rotation.from_euler("ZY", torch.stack([yaw, -pitch], 1).numpy())
    assert_allclose(axes.permute(2, 1, 0).numpy(), expected.as_matrix(), atol=1e-12)
    torch.testing.assert_close(geometry.to_angles(geometry.to_direction(angles[0])), angles[0])


@both_dims
@deterministic
@given(rotations=st.lists(ANGLE_PAIRS, min_size=1, max_size=4), vector=VECTORS)
def test_rotations_compose_in_body_frame(dims, rotations, vector):
    expected = Rotation.identity()
    axes = to_axes(expected, dims)
    body_vector = to_column(vector[:dims])
    for angle_pair in rotations:
        angles = angle_pair[: dims - 1]
        expected = expected * create_rotation(angles)
        axes = geometry.rotate(axes, to_column(angles))
        body_vector = geometry.rotate(body_vector, to_column(angles))
    assert_allclose(to_array(axes), to_array(to_axes(expected, dims)), atol=1e-12)
    assert_allclose(to_array(body_vector), expected.inv().apply(vector)[:dims], atol=1e-10)


@deterministic
@given(rotation_vector=VECTORS, vector=VECTORS)
def test_frame_conversions_match_scipy(rotation_vector, vector):
    rotation = Rotation.from_rotvec(rotation_vector)
    axes = to_axes(rotation, 3)
    world_vector = geometry.to_world(axes, to_column(vector))
    body_vector = geometry.to_body(axes, to_column(vector))
    assert_allclose(to_array(world_vector), rotation.apply(vector), atol=1e-10)
    assert_allclose(to_array(body_vector), rotation.inv().apply(vector), atol=1e-10)


@both_dims
@deterministic
@given(vector=VECTORS)
@example(vector=np.array([0.0, 0.0, -2.0]))
def test_upright_axes_face_vector_without_roll(dims, vector):
    vector = vector[:dims]
    assume(vector.any())
    axes = to_array(geometry.build_upright_axes(to_column(vector)))
    assert_allclose(axes[0], vector / np.linalg.norm(vector), atol=1e-12)
    assert_allclose(axes @ axes.T, np.eye(dims), atol=1e-12)
    assert np.linalg.det(axes) == pytest.approx(1)
    if dims == 3:
        assert axes[1, 2] == pytest.approx(0, abs=1e-12)  # the left axis is horizontal
        assert axes[2, 2] >= 0


@both_dims
@deterministic
@given(a=VECTORS, b=VECTORS)
def test_compute_angle_matches_kahan_formula(dims, a, b):
    a = a[:dims]
    b = b[:dims]
    assume(a.any() and b.any())
    angle = geometry.compute_angle(to_column(a), to_column(b)).item()
    assert angle == pytest.approx(compute_reference_angle(a, b), abs=1e-12)


def test_compute_angle_is_accurate_for_parallel_and_obtuse_vectors():
    vectors = 300 * torch.randn(3, 1000, generator=create_generator(1))
    assert geometry.compute_angle(vectors, 0.37 * vectors).max() < 1e-6
    obtuse_angle = geometry.compute_angle(to_column([1, 0]), to_column([-2, 2])).item()
    assert obtuse_angle == pytest.approx(3 * math.pi / 4)


@deterministic
@given(vector=VECTORS)
@example(vector=np.zeros(3))
def test_normalize_returns_unit_or_zero_vector(vector):
    expected = vector / np.linalg.norm(vector) if vector.any() else vector
    assert_allclose(to_array(geometry.normalize(to_column(vector))), expected, atol=1e-9)


@both_dims
@deterministic
@given(angles=ANGLE_PAIRS, roll=ANGLES, separation=st.floats(-3, 3), limit=st.floats(0.01, math.pi))
def test_clamp_direction_rotates_towards_target_up_to_limit(dims, angles, roll, separation, limit):
    frame = create_rotation(angles[: dims - 1])
    if dims == 3:
        frame = frame * Rotation.from_euler("X", roll)

    def get_direction(yaw):
        return frame.apply([math.cos(yaw), math.sin(yaw), 0])[:dims]

    heading = to_column(get_direction(0))
    desired = to_column(get_direction(separation))
    expected = get_direction(np.clip(separation, -limit, limit))
    # The tolerance covers the bias of 1e-5 that selects the side for a target directly behind.
    assert_allclose(
        to_array(geometry.clamp_direction(heading, desired, limit)), expected, atol=2e-4
    )


@both_dims
@deterministic
@given(yaw=ANGLES, limit=st.floats(0.01, 3))
def test_clamp_direction_turns_left_for_target_directly_behind(dims, yaw, limit):
    heading = to_column(create_rotation([yaw]).apply([1, 0, 0])[:dims])
    expected = create_rotation([yaw + limit]).apply([1, 0, 0])[:dims]
    assert_allclose(
        to_array(geometry.clamp_direction(heading, -heading, limit)), expected, atol=1e-6
    )


@deterministic
@given(turns=st.lists(st.floats(-3, 3, width=32), min_size=1, max_size=50))
def test_integrate_turns_matches_complex_product(turns):
    expected = np.cumprod(np.exp(1j * np.array(turns)))
    headings = geometry.integrate_turns(torch.tensor([turns]))
    assert_allclose(headings[0].numpy(), expected, atol=1e-12)
