import numpy as np

from pursuitnet.kernels.chords import resample_equal_chords


def test_chord_spans_a_corner_and_a_repeated_vertex():
    path = np.array([[0, 0], [3, 0], [3, 0], [3, 14.5]])
    points = resample_equal_chords(path, 5.0)
    np.testing.assert_allclose(points, [[0, 0], [3, 4], [3, 9], [3, 14]], atol=1e-12)
