// Matrix products.

namespace rushlight {

inline Tensor mm(const Tensor& self, const Tensor& other) {
    if (self.dim() != 2 || other.dim() != 2 || self.size(1) != other.size(0))
        detail::fail("sizes ", self.sizes(), " and ", other.sizes(), " cannot be multiplied");
    if (self.dtype() != other.dtype())
        detail::fail("a product needs one dtype, not ", self.dtype(), " and ", other.dtype());
    const detail::Program& program = detail::op_mm.program(self.dtype());
    if (!self.numel() || !other.numel()) return zeros({self.size(0), other.size(1)}, self.dtype());
    return program.run({self.to(program.input_dtype()), other.to(program.input_dtype())})[0].to(
        self.dtype());
}

inline Tensor matmul(const Tensor& self, const Tensor& other) {
    if (!self.dim() || !other.dim()) detail::fail("matmul: both tensors need at least one dim");
    if (other.dim() == 1) return self.matmul(other.unsqueeze(1)).squeeze(-1);
    if (self.dim() == 1) return self.unsqueeze(0).matmul(other).squeeze(-2);
    if (other.dim() == 2)
        return self.flatten(0, -2).mm(other).view(
            detail::replacing(self.sizes(), self.dim() - 1, other.size(1)));
    if (self.dim() < other.dim()) return self.unsqueeze(0).matmul(other);
    Tensor right = other.dim() < self.dim() ? other.unsqueeze(0) : other;
    if (right.dim() < self.dim()) return self.matmul(right);
    auto batch = [](const Tensor& x) {
        return std::vector<int64_t>(x.sizes().begin(), x.sizes().end() - 2);
    };
    IntArrayRef sizes = detail::broadcast(batch(self), batch(right));
    Tensor result =
        empty(detail::with(sizes, self.dim() - 2, {self.size(-2), right.size(-1)}), self.dtype());
    for (int64_t at = 0; at < sizes[0]; at++)
        detail::copy_elements(result[at],
                              self[at % self.size(0)].matmul(right[at % right.size(0)]));
    return result;
}

inline Tensor bmm(const Tensor& self, const Tensor& other) {
    if (self.dim() != 3 || other.dim() != 3 || self.size(0) != other.size(0))
        detail::fail("bmm: sizes ", self.sizes(), " and ", other.sizes(),
                     " are not two batches of matrices");
    return self.matmul(other);
}

inline Tensor dot(const Tensor& self, const Tensor& other) {
    if (self.dim() != 1 || other.dim() != 1) detail::fail("dot: both tensors must be vectors");
    return self.matmul(other);
}

inline Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {}) {
    Tensor result = input.matmul(weight.t());
    return bias.defined() ? result.add_(bias) : result;
}

}  // namespace rushlight
