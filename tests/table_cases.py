"""How each function of the table is called in its test, and on what.

In a case, `f` is NumPy's function, `file` is empty, and each letter is drawn:

m, n   matrices of one shape, with edge values      x, y   the same, with small finite values
v, w   vectors as long as their rows, likewise      u      such a vector, small and finite
t      three axes                                   o      a sorted vector
s      a symmetric positive-definite matrix         z      the same, or else singular
b      a mask of the matrices' shape                e      a matrix with no rows
i      indices into a row, sometimes out of range   c      small counts, one for each column
k      a Python number                              a      an axis, sometimes out of range
q      fractions from 0 to 1
"""

import re

import numpy as np

from mlarray._core.dtypes import ALL

_CASES = {
    """absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_count cbrt ceil conjugate cosh
    deg2rad degrees exp exp2 expm1 fabs floor invert isfinite isinf isnan log log10 log1p log2
    logical_not negative positive rad2deg radians rint sign signbit sinh spacing sqrt square tanh
    trunc""": "f(m); f(m, out=m); f(v, out=n); f(e)",
    "cos sin tan": "f(x); f(x, out=y); f(m * 0)",
    "reciprocal": "f(np.where(m == 0, True, m))",
    "frexp": "f(x)",
    "modf": "f(m)",
    """add arctan2 bitwise_and bitwise_or bitwise_xor copysign divide equal floor_divide fmax fmin
    fmod greater greater_equal heaviside hypot left_shift less less_equal logaddexp logaddexp2
    logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal remainder
    right_shift subtract""": """f(m, n); f(m, v); f(m, k); f(k, m); f(m, n, out=m); f(m, k, out=m);
        f(v, w, out=n, where=b); f(m, m[::-1], out=m); f.outer(v, w)""",
    "power float_power gcd lcm": "f(x, y); f(x, c); f(x, 2); f(x, -1); f(2, x); f(x, c, out=x)",
    "ldexp": "f(m, c)",
    "divmod": "f(m, n); f(m, k)",
    "add.reduce multiply.reduce": "f(x); f(x, a)",
    "maximum.reduce minimum.reduce logical_and.reduce logical_or.reduce": "f(m); f(m, a)",
    "add.accumulate multiply.accumulate": "f(x); f(x, a)",
    "add.reduceat": "f(x, i, 1)",
    "add.at maximum.at minimum.at": "(f(u := u.copy(), i, u[0]), u)",
    "clip": "f(m, 1, 3); f(m, v, w); f(m, k, None); f(m, max=n); f(m, 0, 2, out=m)",
    "where": "f(b, m, n); f(m, v, 2); f(b, 1.5, m); f(m)",
    "round around": "f(x); f(x, 1); f(x, -1)",
    "real imag angle fix iscomplex isreal isneginf isposinf real_if_close nan_to_num": "f(m)",
    "i0 sinc": "f(x)",
    "isclose allclose array_equal array_equiv": "f(m, n); f(m, m); f(m, v); f(x, 1)",
    """all any count_nonzero max min amax amin argmax argmin nanmax nanmin nanargmax
    nanargmin""": "f(m); f(m, axis=a); f(m, axis=0, keepdims=True); f(e, axis=0); f(m * np.nan)",
    """sum prod mean std var ptp nansum nanprod nanmean nanstd nanvar cumsum cumprod nancumsum
    nancumprod average""": "f(x); f(x, axis=a); f(np.where(b, x, np.nan), axis=0)",
    "cumulative_sum cumulative_prod": "f(u); f(x, axis=a, include_initial=True)",
    "median nanmedian": "f(m); f(m, a); f(t, axis=(0, 2), keepdims=True); f(x, axis=1)",
    "quantile nanquantile": "f(x, q); f(x + 0, 0.3, a); f(np.where(b, x, np.nan), q, 0); f(x, k)",
    "percentile nanpercentile": "f(x, [10, 50], 1); f(np.where(b, x, np.nan), 75, keepdims=True)",
    "sort": "f(m); f(m, a); f(m, axis=None); f(m, kind='stable')",
    "argsort": "f(m, kind='stable'); f(m, a, kind='stable')",
    "partition": "f(m, 1)[:, 1]; f(m, [0, -1], 0)[[0, -1]]; f(v, 9); f(m, 2, None)[2]",
    "argpartition": "v[f(v, 1)[1]]; np.take_along_axis(m, f(m, -1, 0), 0)[-1]; f(v, 9)",
    "sort_complex trim_zeros": "f(u)",
    "lexsort": "f(m)",
    "searchsorted": "f(o, m); f(o, 2, side='right'); f(v, w, sorter=np.argsort(v))",
    "digitize": "f(m, np.sort(u)); f(x, [2, 1, 0], right=True); f(x, [0, 2, 1])",
    "unique": "f(m); f(x, return_index=True, return_inverse=True, return_counts=True)",
    "unique_all unique_counts unique_inverse": "f(x)",
    "unique_values": "np.sort(f(m))",
    "isin": "f(m, v); f(x, [1, 2], invert=True); f(x, 2.0)",
    "intersect1d setdiff1d setxor1d union1d": "f(x, u)",
    "nonzero argwhere flatnonzero": "f(m); f(e)",
    "bincount": "f(c); f(i, minlength=7); f(c, u)",
    "histogram histogram_bin_edges": "f(x.real, 4, (-8, 8)); f(x.real, [-1, 0, 2, 9])",
    "histogram2d": "f(*x.real[:2], 2, [(-8, 8), (-8, 8)])",
    "histogramdd": "f(x.real[:, :2], 2, [(-8, 8), (-8, 8)]); f([c, c], 2)",
    "take": "f(m, i, 1); f(m, i); f(m, i, 1, mode='wrap')",
    "take_along_axis": "f(m, i[None], 1)",
    "put": "f(m, i, m[0, 0])",
    "put_along_axis": "f(m, i[None], 1, 1)",
    "choose": "f(c, [v, w, v])",
    "compress": "f(c, m, 1); f(b.ravel(), v)",
    "extract": "f(b, m); f(b, v)",
    "delete": "f(m, i, 1); f(m, 1, a); f(v, 9); f(v, slice(1, 3)); f(v, b[0]); f(m, [0, 99])",
    "insert": "f(m, 1, 0, a); f(v, i % 3, 1); f(v, 9, 1); f(m, 1, m[0], 0); f(v, [0, 99], 1)",
    "place": "f(m, b, m[0].copy())",
    "putmask": "f(m, b, 1); f(m, b, m[::-1].copy())",
    "copyto": "f(m, n); f(m, v, where=b)",
    "fill_diagonal": "f(m, 1)",
    "select": "f([b, m == 0], [m, n]); f([b], [x], 1)",
    "piecewise": "f(u, [b[0]], [1, 0]); f(x, [b, x == 0], [1, 2])",
    "ravel_multi_index": "f((c, c), (3, 3)); f((i, i), (4, 4))",
    "unravel_index": "f(i, (2, 2))",
    "ix_": "f(c, i)",
    "diag_indices_from tril_indices_from triu_indices_from": "f(s)",
    """atleast_1d atleast_2d atleast_3d copy diag diagflat diagonal flip fliplr flipud
    matrix_transpose ravel rot90 squeeze transpose tril triu unstack linalg.diagonal
    linalg.matrix_transpose ones_like zeros_like""": "f(m); f(v); f(e)",
    "shape ndim size iscomplexobj isrealobj": "f(m)",
    "result_type": "f(m, n).name",
    "common_type": "f(m, n).__name__",
    "can_cast": "f(m, 'f4')",
    "min_scalar_type": "f(m).name",
    "may_share_memory shares_memory": "f(m, m[1:]); f(m, n)",
    "array2string array_str array_repr": "f(m)",
    "save": "(f(file, m), file.seek(0), np.load(file).tobytes())",
    "savez savez_compressed": "(f(file, key=m), file.seek(0), np.load(file)['key'].tobytes())",
    "savetxt": "(f(file, m), file.seek(0), file.read())",
    "fromfile": "(file.write(b'12345678'), file.seek(0), f(file, 'i4', like=c))",
    "frombuffer": "f(b'12345678', 'i4', like=c)",
    "fromfunction": "f(np.add, (2, 3), like=c)",
    "fromiter": "f(range(3), 'f4', like=c)",
    "fromstring": "f('1 2', sep=' ', like=c)",
    "genfromtxt loadtxt": "f(['1 2', '3 4'], like=c)",
    "require": "f(m, requirements='F', like=c)",
    "empty_like": "f(m).shape",
    "full_like": "f(m, 1); f(m, 2, dtype='f4')",
    "astype": "f(x, 'c8'); f(m, bool)",
    "reshape": "f(m, -1); f(m, (1, -1), order='F'); f(m, 7)",
    "resize tile broadcast_to": "f(v, (2, len(v))); f(m, (2, 3, 4))",
    "expand_dims rollaxis": "f(m, a)",
    "moveaxis swapaxes": "f(t, 0, a)",
    "roll": "f(m, 1); f(m, -5, a)",
    "repeat": "f(m, 2); f(m, c, 1); f(m, -1)",
    "pad": "f(m, 1); f(m, (1, 2), 'edge'); f(v, 2, 'reflect'); f(m, 1, 'wrap')",
    "append": "f(m, n); f(m, n, a); f(v, 1)",
    "broadcast_arrays meshgrid": "f(v, w)",
    "concatenate stack": "f([m, n]); f((m, n), axis=a); f([m, v])",
    "column_stack dstack hstack vstack": "f([m, n]); f([v, w])",
    "split array_split hsplit vsplit dsplit": "f(t, 2); f(t, [1, 9])",
    "lib.stride_tricks.sliding_window_view": "f(v, 2); f(v, 9)",
    "packbits": "f(b)",
    "unpackbits": "f(c.astype('u1'))",
    "diff": "f(m); f(m, 2, a); f(x, prepend=y)",
    "ediff1d gradient trapezoid unwrap vander trace linalg.trace": "f(x); f(u)",
    "interp": "f(x, [-1, 0, 3], [5, 2, 4]); f(0.5, np.arange(len(u)), u)",
    "convolve correlate": "f(u, y[0]); f(u, y[0, :2], 'same')",
    "cov corrcoef": "f(x); f(x, rowvar=False)",
    "apply_along_axis": "f(np.flip, a, m)",
    "apply_over_axes": "f(np.max, t, [0, 2])",
    "linspace logspace": "f(u, 2, 3); f(0, u, 3)",
    "geomspace": "f(c + 1, 9, 3)",
    "poly roots": "f(np.arange(1.0, 3, like=c))",
    "polyadd polysub polymul polyval": "f(c + 1, u)",
    "polyfit": "f(np.arange(len(u)), u, 1)",
    "matmul dot linalg.matmul": "f(x, y.T); f(x, u); f(u, u); f(x, y[:, :1].T)",
    "inner kron outer tensordot linalg.tensordot vdot vecdot linalg.vecdot": "f(x, y)",
    "matvec": "f(x, u)",
    "vecmat": "f(u, x.T)",
    "linalg.outer": "f(u, u)",
    "cross linalg.cross": "f(x[:, :3], y[:, :3])",
    "einsum": "f('ij,kj->ik', x, y); f('ij->j', x); f('ii', s)",
    "einsum_path": "len(f('ij,kj->ik', x, y)[0])",
    "linalg.multi_dot": "f([x, y.T, x])",
    "linalg.cholesky linalg.inv linalg.det linalg.slogdet linalg.matrix_rank": "f(z); f(u)",
    "linalg.eigvalsh linalg.svdvals linalg.cond linalg.pinv": "f(s); f(s[:2, :2]); f(u)",
    "linalg.eigh": "f(s)[0]; abs(f(s)[1])",
    "linalg.eigvals": "np.sort(abs(f(s)))",
    "linalg.eig": "np.sort(abs(f(s)[0]))",
    "linalg.svd": "f(x)[1]; abs(f(s)[2]); f(x, compute_uv=False)",
    "linalg.qr": "abs(f(s)[1]); abs(f(s)[0])",
    "linalg.solve linalg.tensorsolve": "f(z, u); f(s, s[0])",
    "linalg.tensorinv": "f(z, 1)",
    "linalg.lstsq": "f(s, u)[0]",
    "linalg.matrix_power": "f(s, 2); f(s, 0); f(z, -1)",
    "linalg.norm linalg.vector_norm linalg.matrix_norm": "f(x); f(x, ord=1); f(x, keepdims=True)",
    """fft.fft fft.ifft fft.rfft fft.irfft fft.hfft
    fft.ihfft""": "f(x); f(x.real, 6, a); f(u, norm='ortho')",
    """fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.fftshift
    fft.ifftshift""": "f(x)",
    "array asarray asanyarray ascontiguousarray asfortranarray": "f([1, 2], like=c); f(m, like=c)",
    "arange eye identity ones tri zeros": "f(3, like=c); f(2, dtype='f4', like=c)",
    "empty": "f(3, like=c).shape",
    "full": "f(3, 1.5, like=c)",
}
CASES = {
    name: [call.strip() for call in calls.split(";")]
    for names, calls in _CASES.items()
    for name in names.split()
}

LAYOUTS = "C", "F", "stepped", "reversed", "broadcast", "read-only"
NUMBERS = 0, 1, 2, -1, 300, 2**62, 0.1, -2.5, np.inf, np.nan, True


def draw_values(rng, shape, dtype, *, edges):
    """Complex numbers stay finite: the libraries' special cases for them are their own."""
    values = rng.integers(0 if dtype.kind in "bu" else -3, 2 if dtype.kind == "b" else 4, shape)
    if dtype.kind in "fc":
        values = values + rng.integers(0, 4, shape) / 4
    if dtype.kind == "c":
        values = values + 1j * (rng.integers(-2, 2, shape) + 0.5)
    values = values.astype(dtype)
    if edges and dtype.kind in "iuf":
        special = [np.nan, np.inf, -np.inf, -0.0, 0.0, 0.1]
        if dtype.kind != "f":
            special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
        chosen = rng.choice(np.array(special, dtype), shape)
        values = np.where(rng.random(shape) < 0.25, chosen, values)
    return values


def draw_operands(rng, call):
    """Return the values of the letters in `call`, and a layout for each."""
    rows, columns = rng.integers(2, 5), rng.integers(3, 6)
    first, other = (ALL[place] for place in rng.integers(len(ALL), size=2))
    second = first if rng.random() < 0.7 else other
    square = 1 + np.diag(3 * np.arange(1, columns + 1))
    square = (square > 1 if first.kind == "b" else square).astype(first)
    shapes = dict.fromkeys("mnxy", (rows, columns)) | dict.fromkeys("vwuo", columns)
    makers = {
        "s": lambda: square + np.diag(range(columns)) if first.kind == "b" else square,
        "z": lambda: square if rng.random() < 0.7 else np.zeros_like(square),
        "t": lambda: draw_values(rng, (2, rows, 4), first, edges=True),
        "e": lambda: np.empty((0, columns), first),
        "b": lambda: rng.random((rows, columns)) < 0.6,
        "i": lambda: rng.integers(
            *[(0, columns), (-columns, columns), (-9, 9)][rng.integers(3)], 3
        ),
        "c": lambda: rng.integers(0, 3, columns),
        "q": lambda: np.array([0, 0.3, 0.5, 1]),
        "k": lambda: NUMBERS[rng.integers(len(NUMBERS))],
        "a": lambda: int(rng.choice([0, 0, 1, -1, -2, 3])),
    }
    operands = {}
    for letter in sorted(set(re.findall(r"(?<![\w'.])[a-eg-z](?![\w'])", call))):
        layout = LAYOUTS[rng.integers(len(LAYOUTS))]
        if letter in makers:
            values = makers[letter]()
        else:
            dtype = second if letter in "nyw" else first
            values = draw_values(rng, shapes[letter], dtype, edges=letter in "mnvwo")
        if letter == "o":
            values = np.sort(values)
        operands[letter] = values, "F" if layout == "broadcast" and letter in "sze" else layout
    return operands


def lay_out(xp, values, layout):
    """Return new memory of NumPy's or ours, and a view of it with `values` in `layout`."""
    backwards, steps = ((slice(None, None, step),) * values.ndim for step in (-1, 2))
    if layout == "stepped":
        spread = np.ones([2 * length for length in values.shape], values.dtype)
        spread[steps] = values
        return (memory := xp.asarray(spread)), memory[steps]
    if layout == "reversed":
        return (memory := xp.asarray(values[backwards].copy())), memory[backwards]
    if layout in ("broadcast", "read-only"):
        memory = xp.asarray(np.array(values[:1] if layout == "broadcast" else values))
        return memory, xp.broadcast_to(memory, values.shape)
    return (memory := xp.asarray(values.copy(layout))), memory
