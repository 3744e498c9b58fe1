"""What sizes alone cannot say about the names of the op table's samples."""

from samples import SAMPLES, call
from samples.maker import within

_F = "nn.functional."


def _by_op(rows):
    return {name: value for names, value in rows.items() for name in names.split()}


# In place of samples that names rightly refuse, since they scramble or resize named dims.
OWN_SAMPLES = _by_op(
    {
        "reshape": [lambda t: call(t("B S E"), (-1, t.size("E")))],
        "resize": [lambda t: call(t("B S E"), -1, t.size("E"))],
        "view_as reshape_as resize_as": [lambda t: call(t("N C"), t("N _ C"))],
        "resize_": [lambda t: call(t("N C"), t.shape("N C"))],
        "resize_as_ set_": [lambda t: call(t("N C"), t("N C"))],
        "block_diag": [lambda t: call(t("N C"), t("N=K C=M"))],
    }
)


def _pools(rank):
    kinds = f"max_pool{rank}d max_pool{rank}d_with_indices"
    return f"""{kinds} avg_pool{rank}d lp_pool{rank}d max_unpool{rank}d adaptive_avg_pool{rank}d
        {_F}adaptive_max_pool{rank}d adaptive_max_pool{rank}d_with_indices
        {within("fractional_", kinds) if rank > 1 else "adaptive_max_pool1d"}"""


# Every result has the first tensor's names, though on dims of other sizes.
RESIZING = f"""glu sum_to_size diff cumulative_trapezoid topk native_layer_norm norm_except_dim
    narrow chunk split split_with_sizes tensor_split vsplit hsplit dsplit
    {within("unsafe_", "chunk split split_with_sizes")}
    {within("", "narrow slice split split_with_sizes", "_copy")}
    cat hstack vstack column_stack block_diag repeat_interleave pad constant_pad_nd
    pixel_shuffle pixel_unshuffle interpolate upsample upsample_nearest upsample_bilinear
    {within("fft.", "rfft rfft2 rfftn ihfft ihfft2 ihfftn irfft irfft2 irfftn hfft hfft2 hfftn")}
    {_pools(1)} {_pools(2)} {_pools(3)}""".split()

# The results' names, where a dim is resized or made, or where two have one size.
EXPECTED = _by_op(
    {
        "cov corrcoef expand_as": "N _",
        "diagonal linalg.diagonal diagonal_copy": "_",
        "diag": "_ | _ _",
        "view view_copy unflatten": "B S _ _",
        "broadcast_tensors": "N _, N C",
        "unfold unfold_copy": "N C _",
        "repeat tile": "_ K M",
        "stft": "B _ T",
        "istft": "B T",
        "inverse linalg.inv": "B P2 P",
        "linalg.inv_ex": "B P2 P, B",
        "linalg.tensorinv": "P2 P",
        "linalg.tensorsolve": "P2",
        "matrix_exp linalg.matrix_exp": "B P P2",
        "matrix_power linalg.matrix_power": "S S2",
        "linalg.solve linalg.solve_triangular linalg.ldl_solve lu_solve linalg.lu_solve": "B P2 Q",
        "linalg.solve_ex": "B P2 Q, B",
        "triangular_solve": "B P2 Q, B P P2",
        "linalg.lstsq": "B P K, B K, B, B _",
        "linalg.eig linalg.eigh": "B _, B P _",
        "linalg.eigvals linalg.eigvalsh linalg.svdvals": "B _",
        "qr linalg.qr": "B Q _, B _ P",
        "geqrf lu linalg.lu_factor": "B Q P, B _",
        "linalg.lu_factor_ex": "B Q P, B _, B",
        "orgqr linalg.householder_product": "B Q _",
        "svd": "B Q _, B _, B P _",
        "linalg.svd": "B Q _, B _, B _ P",
        "linalg.lu": "B Q _, B _ _, B _ P",
        "lu_unpack": "B P _, B _ _, B _ P2",
        "cholesky linalg.cholesky": "B P _",
        "linalg.cholesky_ex": "B P _, B",
        "cholesky_solve": "B _ Q",
        "cholesky_inverse": "B _ P",
        "linalg.ldl_factor": "B P P2, B _",
        "linalg.ldl_factor_ex": "B P P2, B _, B",
        "conv1d conv_transpose1d": "B O T",
        "conv2d conv_transpose2d": "B O H W",
        "conv3d conv_transpose3d": "B O Z Y X",
        "scaled_dot_product_attention": "B I S Q",
        "multi_head_attention_forward": "S B _, B S P",
        "gru_cell rnn_tanh_cell rnn_relu_cell": "N _",
        "lstm_cell": "N _, N _",
        "gru rnn_tanh rnn_relu": "J N _, _ N _",
        "lstm": "J N _, _ N _, _ N _",
    }
)

_OF_ONE_LIST = """abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac lgamma log log10
    log1p log2 neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""

# The labels that two tensors share, but whose names the op does not compare.
UNCOMPARED = _by_op(
    {
        # These pair nothing up.
        "equal is_set_to is_same_size result_type expand_as broadcast_tensors": "N C",
        within("foreach_", f"{_OF_ONE_LIST} zero_ clone max norm powsum"): "N C",
        within("foreach_", _OF_ONE_LIST, "_"): "N C",
        "multilabel_margin_loss": "Q",
        " ".join(name for name in SAMPLES if name.startswith("fractional_")): "B I",
        # A matrix product does not compare the dims that it sums over.
        "mm bmm foreach_mm chain_matmul addmm baddbmm addbmm linear_cross_entropy": "K",
        "matmul mv addmv": "K C",
        "dot vdot": "L",
        "linalg.multi_dot": "K M",
        "cdist": "P K",
        "linear": "E",
        "bilinear ormqr": "P Q",
        "multi_head_attention_forward": "E E2 G",
        "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell": "G P Q",
        # Nor does a solver, which multiplies by an inverse; and pivots and scales are new dims.
        within("linalg.", "solve solve_ex tensorsolve solve_triangular lu_solve ldl_solve"): "P",
        "triangular_solve cholesky_solve lu_solve lu_unpack orgqr linalg.householder_product": "P",
        "linalg.lstsq": "Q",
    }
)
