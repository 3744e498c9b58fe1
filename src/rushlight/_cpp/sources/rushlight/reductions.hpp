// Reductions with options or several results, on top of the generated ones.

namespace rushlight {
namespace detail {

inline Tensor ordered(const Tensor& x) { return x.dtype() == kBool ? x.to(kByte) : x; }

}  // namespace detail

inline Tensor max(const Tensor& self) { return self.amax(); }
inline Tensor min(const Tensor& self) { return self.amin(); }
inline Tensor max(const Tensor& self, const Tensor& other) { return self.maximum(other); }
inline Tensor min(const Tensor& self, const Tensor& other) { return self.minimum(other); }

inline std::tuple<Tensor, Tensor> max(const Tensor& self, int64_t dim, bool keepdim = false) {
    return {self.amax(dim, keepdim), detail::ordered(self).argmax(dim, keepdim)};
}

inline std::tuple<Tensor, Tensor> min(const Tensor& self, int64_t dim, bool keepdim = false) {
    return {self.amin(dim, keepdim), detail::ordered(self).argmin(dim, keepdim)};
}

inline Tensor var(const Tensor& self, IntArrayRef dim = {}, bool unbiased = true,
                  bool keepdim = false) {
    return detail::widely("var", self, [&](const Tensor& x) {
        Tensor biased = detail::reduce(detail::op_var, x, {}, dim, keepdim);
        int64_t count = x.numel() / std::max<int64_t>(biased.numel(), 1);
        return unbiased ? biased * count / (count - 1) : biased;
    });
}

inline Tensor std(const Tensor& self, IntArrayRef dim = {}, bool unbiased = true,
                  bool keepdim = false) {
    return detail::widely("std", self,
                          [&](const Tensor& x) { return x.var(dim, unbiased, keepdim).sqrt(); });
}

inline Tensor norm(const Tensor& self, double p = 2, IntArrayRef dim = {}, bool keepdim = false) {
    return detail::widely("norm", self, [&](const Tensor& x) {
        if (std::isinf(p)) return p > 0 ? x.abs().amax(dim, keepdim) : x.abs().amin(dim, keepdim);
        return p == 0 ? (x != 0).sum(dim, keepdim) : x.abs().pow(p).sum(dim, keepdim).pow(1 / p);
    });
}

}  // namespace rushlight
