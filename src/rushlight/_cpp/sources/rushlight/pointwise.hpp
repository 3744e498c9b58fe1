// Pointwise functions with options, on top of the generated ones.

namespace rushlight {
namespace detail {

/// Computes in float32 for a half type, and rounds once, as a fused kernel does.
template <class Compute>
Tensor widely(const char* name, const Tensor& x, Compute compute) {
    if (!x.is_floating_point()) fail(name, " is not implemented for ", x.dtype());
    return compute(x.to(widened(x.dtype()))).to(x.dtype());
}

inline Tensor add_scaled(const Kernel& kernel, const Tensor& x, const Operand& other,
                         Scalar alpha) {
    Dtype common = result_type({x, other}), wide = widened(common);
    if (alpha.isFloatingPoint() && !is_float(common))
        fail(kernel.name, ": alpha cannot be a float for ", common, " tensors");
    Tensor scaled = pointwise_in(op_mul, wide, {other.tensor.to(common), alpha});
    return pointwise(kernel, {x.to(common).to(wide), scaled}).to(common);
}

}  // namespace detail

inline Tensor operator-(const Tensor& x) { return x.neg(); }
inline Tensor operator~(const Tensor& x) { return x.bitwise_not(); }
inline Tensor pow(Scalar base, const Tensor& exponent) {
    return detail::pointwise(detail::op_pow, {base, exponent});
}
inline Tensor add(const Tensor& self, const Operand& other, Scalar alpha) {
    return detail::add_scaled(detail::op_add, self, other, alpha);
}
inline Tensor sub(const Tensor& self, const Operand& other, Scalar alpha) {
    return detail::add_scaled(detail::op_sub, self, other, alpha);
}

inline Tensor div(const Tensor& self, const Operand& other, const std::string& rounding_mode) {
    if (rounding_mode != "trunc" && rounding_mode != "floor")
        detail::fail("div: rounding_mode must be trunc or floor, not ", rounding_mode);
    return detail::pointwise(rounding_mode == "trunc" ? detail::op_div_trunc : detail::op_div_floor,
                             {self, other});
}

inline Tensor round(const Tensor& self, int64_t decimals) {
    if (!decimals) return self.round();
    double scale = std::pow(10.0, std::abs(decimals));
    return detail::widely("round", self, [&](const Tensor& x) {
        return decimals > 0 ? (x * scale).round() / scale : (x / scale).round() * scale;
    });
}

inline Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
    if (condition.dtype() != kBool)
        detail::fail("where: the condition must be Bool, not ", condition.dtype());
    return detail::pointwise_in(detail::op_where, detail::result_type({input, other}),
                                {condition, input, other});
}

inline Tensor masked_fill(const Tensor& self, const Tensor& mask, Scalar value) {
    return where(mask, scalar_tensor(value, self.dtype()), self);
}

inline Tensor masked_fill_(const Tensor& self, const Tensor& mask, Scalar value) {
    return detail::update(self, self.masked_fill(mask, value));
}

inline Tensor clamp(const Tensor& self, const Operand& min, const Operand& max) {
    if (!min.tensor.defined() && !max.tensor.defined())
        detail::fail("clamp: at least one of min and max must be given");
    Tensor raised = min.tensor.defined() ? self.clamp_min(min) : self;
    return max.tensor.defined() ? raised.clamp_max(max) : raised;
}

inline Tensor clamp(const Tensor& self, const Operand& min) { return self.clamp_min(min); }

inline Tensor isclose(const Tensor& self, const Tensor& other, double rtol = 1e-5,
                      double atol = 1e-8, bool equal_nan = false) {
    if (self.dtype() != other.dtype())
        detail::fail("isclose: ", self.dtype(), " does not match ", other.dtype());
    if (rtol < 0 || atol < 0) detail::fail("isclose: rtol and atol cannot be negative");
    Dtype real = self.is_floating_point() ? self.dtype() : kFloat;
    Tensor gap = (self.to(real) - other.to(real)).abs();
    Tensor close =
        (self == other) | (gap.isfinite() & (gap <= (other.to(real) * rtol).abs() + atol));
    return equal_nan ? close | (self.isnan() & other.isnan()) : close;
}

inline bool allclose(const Tensor& self, const Tensor& other, double rtol = 1e-5,
                     double atol = 1e-8, bool equal_nan = false) {
    return self.isclose(other, rtol, atol, equal_nan).all().item<bool>();
}

inline bool equal(const Tensor& self, const Tensor& other) {
    return self.sizes() == other.sizes() && (self == other).all().item<bool>();
}

inline Tensor gelu(const Tensor& input, const std::string& approximate) {
    if (approximate != "none" && approximate != "tanh")
        detail::fail("gelu: approximate must be none or tanh, not ", approximate);
    return detail::pointwise(approximate == "tanh" ? detail::op_gelu_tanh : detail::op_gelu,
                             {input});
}

inline Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01) {
    return detail::widely("leaky_relu", input,
                          [&](const Tensor& x) { return where(x > 0, x, x * negative_slope); });
}

inline Tensor elu(const Tensor& input, double alpha = 1) {
    return detail::widely("elu", input,
                          [&](const Tensor& x) { return where(x > 0, x, x.expm1() * alpha); });
}

}  // namespace rushlight
