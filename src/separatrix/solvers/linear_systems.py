"""Systems H x = g, for H that is positive definite but for rounding.

Cholesky factors are upper triangles U in C order, with U'U = H. What lies below their diagonal is never read.
The compiled functions serve other compiled loops too.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import lapack

from separatrix.matrix.compiled.instructions import add_run
from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.compiled.lines import LINE, lane_sum, line_of, load_line
from separatrix.matrix.types import Array

Operator = Callable[[Array], Array]
_RIDGES = [10.0**power for power in range(-13, 4, 2)]

# SciPy's own wrapper holds the GIL, which would make fits that run side by side take turns.
_lapack = partial(get_cython_function_address, "scipy.linalg.cython_lapack")
_routine = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)
_POTRF = {"d": _routine(_lapack("dpotrf")), "f": _routine(_lapack("spotrf"))}


def inverse(H: Array, added: Array | float = 0.0, dtype: Any = np.float64) -> Operator:
    """g -> (H + diag(added))^-1 g."""
    (factor,), _ = factorised(H[None], added, dtype)
    solve = partial(*lapack.get_lapack_funcs(["trtrs"], [factor]), factor.T, lower=True)
    return lambda g: solve(solve(g)[0], trans=1)[0].astype(np.float64)  # On a vector, potrs is far slower.


def factorised(stack: Array, added: Array | float, dtype: Any = np.float64) -> tuple[Array, float]:
    """The upper triangles U with U'U = H + diag(added), for each H, with the least relative ridge that works.

    Then the least relative pivot, which is near 0 where a column is nearly a mix of those before it.
    """
    (count, size, _), out = stack.shape, np.array(stack, dtype, order="C")
    wanted = np.maximum(stack.diagonal(0, 1, 2) + added, 1e-200)
    diagonals = out.reshape(count, -1)[:, :: size + 1]
    diagonals[:] = wanted * (1 + 1e-15)
    order, failed, first = ctypes.byref(ctypes.c_int(size)), ctypes.c_int(), out.ctypes.data
    for k in range(count):
        for ridge in _RIDGES:
            _POTRF[out.dtype.char](b"L", order, first + k * out.strides[0], order, ctypes.byref(failed))
            if not failed.value:
                break
            out[k], diagonals[k] = stack[k], wanted[k] * (1 + ridge)
        else:
            out[k] = np.diag(np.sqrt(wanted[k]))
    return out, (diagonals**2 / wanted).min()


def null_space(gram: Array, size: float | None = None) -> Array:
    """An orthonormal basis of the directions in which standardised columns cancel to six digits."""
    least = 1e-12 * (gram.diagonal().max() if size is None else size)
    if not lapack.dpotrf(gram - 10 * least * np.eye(len(gram)), lower=True)[1]:
        return np.empty((len(gram), 0))
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values <= max(least, 1e-14 * values[-1])]


def conjugate_gradients(
    times: Operator,
    precondition: Operator,
    g: Array,
    accuracy: float,
    stop: Callable[[], bool],
    most_steps: int = 500,
) -> Array:
    """H^-1 g, until the residual has shrunk by `accuracy`. Every iterate is a descent direction."""
    solution, residual = np.zeros_like(g), g.copy()
    direction = precondition(residual)
    size = first = np.vdot(residual, direction)
    for _ in range(most_steps):
        image = times(direction)
        curvature = np.vdot(direction, image)
        if curvature <= 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * image
        smoothed = precondition(residual)
        before, size = size, np.vdot(residual, smoothed)
        if size <= accuracy**2 * first or stop():
            break
        direction = smoothed + size / before * direction
    return solution


@fast_jit
def dot(a: Array, b: Array) -> float:
    """For compiled loops, whose vectors are too short to be worth a call to BLAS."""
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@fast_jit
def cholesky(H: Array) -> None:
    """Overwrite a small H with its factor. A pivot that rounding makes negative holds its variable at 0."""
    size = len(H)
    for j in range(size):
        rounding = 1e-15 * H[j, j]
        for i in range(j):
            add_run(H, j * size + j, -H[i, j], H, i * size + j, size - j)
        root = np.sqrt(max(H[j, j], 0) + rounding) if H[j, j] > -rounding else np.inf
        for i in range(j + 1, size):
            H[j, i] /= root
        H[j, j] = root


@fast_jit
def cholesky_solve(U: Array, x: Array) -> None:
    """x = (U'U)^-1 x."""
    forward_substitute(U, x)
    back_substitute(U, x)


@fast_jit
def forward_substitute(U: Array, x: Array) -> None:
    """x = U'^-1 x. If x is several vectors end to end, U serves them all, or is a stack with one for each."""
    size = U.shape[-1]
    count, stride = len(x) // size, size * size * (U.size > size * size)
    for j in range(size):
        for part in range(count):  # Innermost, so that a shared factor is read once.
            pivot, at = part * stride + j * size + j, part * size + j
            x[at] /= U.flat[pivot]
            add_run(x, at + 1, -x[at], U, pivot + 1, size - j - 1)


@fast_jit
def back_substitute(U: Array, x: Array) -> None:
    """x = U^-1 x, likewise."""
    size = U.shape[-1]
    count, stride = len(x) // size, size * size * (U.size > size * size)
    for j in range(size - 1, -1, -1):
        for part in range(count):
            row, first, total = part * stride + j * size, part * size, line_of(0.0)
            for i in range(j + 1, size, LINE):
                total = total + load_line(x, first + i, size - i) * load_line(U, row + i, size - i)
            x[first + j] = (x[first + j] - lane_sum(total)) / U.flat[row + j]
