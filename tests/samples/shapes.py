"""Views, ops that only move elements, and questions about tensors."""

from samples.maker import call


def _dense(t, labels):
    return t(labels, strided=False)


def _cast(dtype):
    return lambda t: call(t("N C"), getattr(t.library, dtype))


def _window(t):
    """Sizes, strides and an offset that fit in a dense "N C", and reach no element twice."""
    return (t.size("C") - 1, t.size("N") - 1), (1, t.size("C")), 1


VIEWS = {
    "t adjoint detach ravel flatten real unbind diagonal linalg.diagonal": lambda t: call(t("N C")),
    "atleast_1d atleast_2d atleast_3d contiguous": lambda t: call(t("N C")),
    "view": lambda t: call(t("B S E"), (*t.shape("B S"), 4, -1)),
    "reshape": lambda t: call(t("B S E"), (-1, t.size("S"))),
    "view_as": lambda t: call(_dense(t, "N C"), t("C N")),
    "reshape_as resize_as": lambda t: call(_dense(t, "N C"), t("C N")),
    "unflatten": lambda t: call(t("B S E"), 2, (4, -1)),
    "unsqueeze squeeze": lambda t: call(t("N _ C"), 1),
    "permute": lambda t: call(t("B S E"), (2, 0, 1)),
    "transpose swapaxes movedim": lambda t: call(t("B S E"), 0, 2),
    "expand broadcast_to": lambda t: call(t("N _"), t.shape("B N C")),
    "expand_as broadcast_tensors": lambda t: call(t("N _"), t("N C")),
    "meshgrid": lambda t: call(t("N"), t("C"), indexing="ij"),
    "select": lambda t: call(t("B S E"), 1, -2),
    "narrow": lambda t: call(t("N C"), 1, 1, t.size("C") - 2),
    "chunk unsafe_chunk tensor_split": lambda t: call(t("N C"), 3, 1),
    "split unsafe_split": lambda t: call(t("N C"), t.size("C") // 2, 1),
    "split_with_sizes unsafe_split_with_sizes": lambda t: call(t("N C"), [2, t.size("N") - 2]),
    "vsplit hsplit dsplit": lambda t: call(t("B S E"), [1, 2]),
    "unfold": lambda t: call(t("N C"), 1, 3, 2),
    "as_strided": lambda t: call(_dense(t, "N C"), *_window(t)),
    "view_as_real imag": lambda t: call(t.complex("N C")),
    "view_as_complex": lambda t: call(_dense(t, "N C _=2")),
    "resize_": lambda t: call(_dense(t, "N C"), t.shape("N K")),
    "resize": lambda t: call(_dense(t, "N C"), *t.shape("C N")),
    "resize_as_": lambda t: call(_dense(t, "N C"), t("N K")),
    "set_": lambda t: call(t("K"), t("N C")),
}

COPIES = {
    "clone zero_ t_copy detach_copy alias_copy diagonal_copy": lambda t: call(t("N C")),
    "flipud fliplr rot90 fft.fftshift fft.ifftshift": lambda t: call(t("N C")),
    "to": [_cast(dtype) for dtype in ("float64", "float16", "bfloat16", "int64", "int8", "bool")],
    "copy_": lambda t: call(t("N C"), t("C")),
    "fill fill_ fill_diagonal_": lambda t: call(t("N C"), 3),
    "cat stack": lambda t: call([t("N C"), t("N C")], 1),
    "hstack vstack dstack column_stack": lambda t: call([t("N C"), t("N C")]),
    "block_diag": lambda t: call(t("N C"), t("K M")),
    "repeat tile": lambda t: call(t("K M"), (2, 1, 3)),
    "repeat_interleave": lambda t: call(t("K M"), 3, 1),
    "flip": lambda t: call(t("N C"), (0, 1)),
    "roll": lambda t: call(t("N C"), (2, -3), (0, 1)),
    "tril triu diag": lambda t: call(t("N C"), 1),
    "diag diagflat": lambda t: call(t("N"), -1),
    "diag_embed": lambda t: call(t("B S"), 1),
    "cartesian_prod": lambda t: call(t("K"), t("M")),
    "combinations": lambda t: call(t("N")),
    "pad constant_pad_nd": lambda t: call(t("N C"), (2, -1, 1, 3), value=2),
    "pad": lambda t: call(t("B I H W"), (2, 1, 0, 3), "reflect"),
    "pixel_shuffle": lambda t: call(t("B J=8 H W"), 2),
    "pixel_unshuffle channel_shuffle": lambda t: call(t("B I H W"), 2),
    "view_copy": lambda t: call(t("B S E"), (*t.shape("B S"), 4, -1)),
    "expand_copy": lambda t: call(t("N _"), t.shape("N C")),
    "permute_copy": lambda t: call(t("B S E"), (2, 0, 1)),
    "transpose_copy select_copy": lambda t: call(t("B S E"), 0, 1),
    "squeeze_copy unsqueeze_copy unbind_copy": lambda t: call(t("N _ C"), 1),
    "as_strided_copy": lambda t: call(_dense(t, "N C"), *_window(t)),
    "unfold_copy narrow_copy": lambda t: call(t("N C"), 1, 3, 2),
    "slice_copy": lambda t: call(t("N C"), 1, 1, None, 2),
    "split_copy": lambda t: call(t("N C"), t.size("C") // 2, 1),
    "split_with_sizes_copy": lambda t: call(t("N C"), [2, t.size("N") - 2]),
    "view_as_real_copy": lambda t: call(t.complex("N C")),
    "view_as_complex_copy": lambda t: call(_dense(t, "N C _=2")),
    "select_scatter": lambda t: call(t("B S E"), t("B E"), 1, 2),
    "slice_scatter": lambda t: call(t("N C"), t("N _=2"), 1, 1, 5, 2),
    "diagonal_scatter": lambda t: call(t("N N2"), t("_=N")),
}

QUERIES = {
    "numel get_device is_tensor is_storage is_floating_point is_complex is_conj": lambda t: call(
        t("N C")
    ),
    "is_signed is_nonzero": lambda t: call(t("_")),
    "is_set_to is_same_size result_type": lambda t: call(t("N C"), t("N C")),
    "broadcast_shapes": lambda t: call(t.shape("N _"), t.shape("B _ C")),
    "set_printoptions": lambda t: call(profile="default"),
}
