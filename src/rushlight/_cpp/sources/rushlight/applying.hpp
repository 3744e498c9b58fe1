// Bring operands into the form that a kernel takes: promoted, and flat or in rows.

namespace rushlight {
namespace detail {

/// Tensors with dims outrank 0-d ones, and those numbers. A lower rank counts only by its kind.
inline Dtype result_type(const std::vector<Operand>& operands) {
    std::optional<Dtype> ranks[3], result;
    for (const Operand& each : operands) {
        Dtype own = each.is_number ? default_for(each.tensor.dtype()) : each.tensor.dtype();
        std::optional<Dtype>& rank = ranks[each.is_number ? 0 : each.tensor.dim() ? 2 : 1];
        rank = promoted(rank.value_or(own), own);
    }
    for (const auto& each : ranks)
        if (each && (!result || kind(*each) >= kind(*result))) result = each;
    return *result;
}

inline Tensor pointwise_in(const Kernel& kernel, Dtype common,
                           const std::vector<Operand>& operands) {
    const Program& program = kernel.program(common);
    Dtype result = kernel.result(common);
    if (is_float(result) && !is_float(common) && program.input_dtype() == result) common = result;
    IntArrayRef sizes;
    for (const Operand& each : operands) {
        if (&kernel == &op_sub && each.tensor.dtype() == kBool)
            fail("sub: bools cannot be subtracted; use ^, or ~ to invert a mask");
        sizes = broadcast(sizes, each.tensor.sizes());
    }
    if (!count(sizes)) return empty(sizes, result);
    std::vector<Tensor> given;
    for (const Operand& each : operands) {
        // As in Python, a scalar keeps its precision in some half arithmetic. A factor does so on
        // either side of `*`.
        bool is_rounded = result != common || (kernel.as_halves >> given.size() & 1);
        bool is_factor = &kernel == &op_mul && each.is_number;
        Dtype first = is_factor || (!each.tensor.dim() && !is_rounded) ? widened(common) : common;
        given.push_back(each.tensor.to(first).to(program.input_dtype()).expand(sizes));
    }
    return run_flat(program, given).to(result);
}

inline Tensor pointwise(const Kernel& kernel, const std::vector<Operand>& operands) {
    return pointwise_in(kernel, result_type(operands), operands);
}

/// The in-place form of an op.
inline Tensor update(const Tensor& target, const Tensor& result) {
    if (kind(result.dtype()) > kind(target.dtype()))
        fail("a result of ", result.dtype(), " cannot be written to a tensor of ", target.dtype());
    if (result.sizes() != target.sizes())
        fail("a result of sizes ", result.sizes(), " cannot be written to a tensor of ",
             target.sizes());
    return target.copy_(result);
}

inline Tensor run_on_rows(const Kernel& kernel, const Tensor& rows) {
    const Program& program = kernel.program(rows.dtype());
    return program.run({rows.to(program.input_dtype())})[0];
}

/// No dims means all of them.
inline Tensor reduce(const Kernel& kernel, const Tensor& input, std::optional<Dtype> dtype,
                     const IntArrayRef& dims, bool keepdim) {
    Tensor x = input.to(dtype.value_or(input.dtype()));
    Dtype result = dtype.value_or(kernel.result(x.dtype()));
    std::vector<bool> chosen = marked(dims, x.dim());
    IntArrayRef order, reduced, sizes;
    int64_t length = 1;
    for (int64_t dim = 0; dim < x.dim(); dim++) {
        bool is_reduced = dims.empty() || chosen[dim];
        (is_reduced ? reduced : order).push_back(dim);
        length *= is_reduced ? x.size(dim) : 1;
        if (keepdim || !is_reduced) sizes.push_back(is_reduced ? 1 : x.size(dim));
    }
    if (!length && !kernel.if_empty) fail(kernel.name, " cannot reduce a dim of size 0");
    if (!x.numel()) return full(sizes, kernel.if_empty.value_or(0), result);
    order.insert(order.end(), reduced.begin(), reduced.end());
    return run_on_rows(kernel, x.permute(order).reshape({-1, length})).to(result).view(sizes);
}

inline Tensor along(const Kernel& kernel, const Tensor& input, std::optional<Dtype> dtype,
                    int64_t dim) {
    Tensor x = input.to(dtype.value_or(input.dtype())).movedim(dim, -1);
    Dtype result = dtype.value_or(kernel.result(x.dtype()));
    if (!x.numel()) return empty(input.sizes(), result);
    Tensor rows = run_on_rows(kernel, x.reshape({-1, x.dim() ? x.size(-1) : 1}));
    return rows.to(result).view(x.sizes()).movedim(-1, dim).contiguous();
}

}  // namespace detail

#include "functions.inc"

}  // namespace rushlight
