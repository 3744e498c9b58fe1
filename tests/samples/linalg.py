"""Products, distances, factorizations and Fourier transforms."""

import numpy as np

from samples.maker import call, within

PRODUCTS = {
    "mm matmul chain_matmul": lambda t: call(t("N K"), t("K M")),
    "bmm matmul": lambda t: call(t("B S K"), t("B K E")),
    "matmul": lambda t: call(t("C"), t("C N")),
    "mv": lambda t: call(t("N C"), t("C")),
    "dot vdot": lambda t: call(t("L"), t("L")),
    "outer": lambda t: call(t("N"), t("C")),
    "inner": lambda t: call(t("N K"), t("M K")),
    "linear": lambda t: call(t("B S E"), t("M E"), t("M")),
    "bilinear": lambda t: call(t("N P"), t("N Q"), t.weight("O P Q"), t("O")),
    "addmm": lambda t: call(t("M"), t("N K"), t("K M"), beta=2, alpha=3),
    "addmv": lambda t: call(t("N"), t("N C"), t("C"), beta=2, alpha=3),
    "addr": lambda t: call(t("N C"), t("N"), t("C"), beta=2, alpha=3),
    "baddbmm addbmm": lambda t: call(t("S E"), t("B S K"), t("B K E"), beta=2, alpha=3),
    # PyTorch's kron fails on transposed operands.
    "kron": lambda t: call(t("P Q", strided=False), t("I O", strided=False)),
    "tensordot": lambda t: call(t("S B E"), t("E M B"), ([1, 2], [2, 0])),
    "einsum": lambda t: call("bse,me->mbs", t("B S E"), t("M E")),
    "linalg.vecdot": lambda t: call(t("N C"), t("N C")),
    "cross linalg.cross": lambda t: call(t("K M J=3"), t("K M J=3"), dim=2),
    "linalg.multi_dot": lambda t: call([t("N K"), t("K M"), t("M P")]),
    "matrix_power linalg.matrix_power": lambda t: call(t.weight("S S2"), 3),
    "vander linalg.vander": lambda t: call(t("T"), N=4),
    "cdist": [lambda t: call(t("N P"), t("C P")), lambda t: call(t("B P K"), t("B Q K"), 1.0)],
    "pdist": lambda t: call(t("S P")),
    "pairwise_distance cosine_similarity": lambda t: call(t("N C"), t("N C")),
}


def _pivots(t):
    """Rows exchanged with the last, counted from 1."""
    return t.of("B P", t.size("P"), dtype="int32")


def _unmoved(t):
    return t.of("B P", np.arange(t.size("P")) + 1, dtype="int32")


FACTORIZATIONS = {
    "inverse det slogdet matrix_exp": lambda t: call(t.conditioned("B P P2")),
    within("linalg.", "inv inv_ex det slogdet matrix_exp eig eigvals"): lambda t: call(
        t.conditioned("B P P2")
    ),
    "qr geqrf svd lu pinverse": lambda t: call(t.conditioned("B Q P")),
    within("linalg.", "qr svd svdvals lu lu_factor lu_factor_ex pinv matrix_rank cond"): lambda t: (
        call(t.conditioned("B Q P"))
    ),
    "cholesky logdet": lambda t: call(t.definite("B P P2")),
    within("linalg.", "cholesky cholesky_ex eigh eigvalsh ldl_factor ldl_factor_ex"): lambda t: (
        call(t.definite("B P P2"))
    ),
    "linalg.solve linalg.solve_ex": lambda t: call(t.conditioned("B P P2"), t("B P Q")),
    "linalg.lstsq": lambda t: call(t.conditioned("B Q P"), t("B Q K"), driver="gelsd"),
    "linalg.tensorinv": lambda t: call(t.conditioned("P P2"), 1),
    "linalg.tensorsolve": lambda t: call(t.conditioned("P P2"), t("P")),
    "linalg.solve_triangular": lambda t: call(t.triangular("B P P2"), t("B P Q"), upper=False),
    "triangular_solve cholesky_solve": lambda t: call(t("B P Q"), t.triangular("B P P2"), False),
    "cholesky_inverse": lambda t: call(t.triangular("B P P2")),
    "lu_unpack": lambda t: call(t("B P P2"), _pivots(t)),
    "lu_solve": lambda t: call(t("B P Q"), t.triangular("B P P2"), _pivots(t)),
    "linalg.lu_solve": lambda t: call(t.triangular("B P P2"), _pivots(t), t("B P Q")),
    "linalg.ldl_solve": lambda t: call(t.triangular("B P P2"), _unmoved(t), t("B P Q")),
    "orgqr linalg.householder_product": lambda t: call(t("B Q P", 0.1), t.unit("B P")),
    "ormqr": lambda t: call(t("B Q P", 0.1), t.unit("B P"), t("B Q K")),
    "svd_lowrank pca_lowrank": lambda t: call(t.conditioned("Q P"), 3),
}

TRANSFORMS = {
    within("fft.", "fft fft2 fftn ifft ifft2 ifftn"): lambda t: call(t("B S E")),
    within("fft.", "rfft rfft2 rfftn ihfft ihfft2 ihfftn"): lambda t: call(t("B S E")),
    within("fft.", "irfft irfft2 irfftn hfft hfft2 hfftn"): lambda t: call(t.complex("B S E")),
    "stft": lambda t: call(t("B T"), 8, 2, window=t.unit("J=8"), return_complex=True),
    "istft": lambda t: call(t.complex("B F=5 T"), 8, 2, window=t.positive("J=8")),
}
