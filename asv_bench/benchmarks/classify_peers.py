"""What a NumPy or Numba expert would write in place of classify_batch. Each gives (bound, peak, efficiency).

None of them looks for invalid samples, so each does less than classify_batch.
"""

import functools

import numpy as np


def new_outputs(count, dtype=np.float64):
    return np.empty(count, np.uint8), np.empty(count, dtype), np.empty(count, dtype)


def numpy_allocating(intensity, achieved, compute, bandwidth):
    """Allocates the three outputs and nothing else."""
    peak = intensity * bandwidth
    np.minimum(peak, compute, out=peak)
    return (intensity >= compute / bandwidth).view(np.uint8), peak, achieved / peak


def numpy_few(intensity, achieved, compute, bandwidth):
    """The fewest calls, for batches so small that calls are the cost."""
    peak = np.minimum(intensity * bandwidth, compute)
    return intensity >= compute / bandwidth, peak, achieved / peak


def numpy_in_place(intensity, achieved, compute, bandwidth, outputs):
    """Allocates nothing."""
    bound, peak, efficiency = outputs
    np.greater_equal(intensity, compute / bandwidth, out=bound.view(np.bool_))
    np.multiply(intensity, bandwidth, out=peak)
    np.minimum(peak, compute, out=peak)
    np.divide(achieved, peak, out=efficiency)
    return outputs


@functools.cache
def compile_numba_classify():
    import numba

    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def kernel(intensity, achieved, compute, bandwidth, bound, peak, efficiency):
        ridge = compute / bandwidth
        for index in numba.prange(intensity.size):
            attainable = min(compute, intensity[index] * bandwidth)
            bound[index] = intensity[index] >= ridge
            peak[index] = attainable
            efficiency[index] = achieved[index] / attainable

    def numba_classify(intensity, achieved, compute, bandwidth, outputs):
        """One fused, vectorised loop on every core."""
        kernel(intensity, achieved, compute, bandwidth, *outputs)
        return outputs

    return numba_classify
