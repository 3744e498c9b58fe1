// Copies and conversions, and calling the library's kernels.

extern "C" const int32_t RUSHLIGHT_SYMBOL(library_stream)[];
extern "C" const void* const RUSHLIGHT_SYMBOL(library_table)[];

namespace rushlight {
namespace detail {

/// An op of the op table. Its arrays go by the operands' common dtype.
struct Kernel {
    const char* name;
    int16_t programs[10];  // -1 if the op refuses that dtype.
    int8_t results[10];
    std::optional<double> if_empty;
    int as_halves;  // A bit for each operand that, if a scalar, is rounded to a half type first.

    Dtype result(Dtype common) const {
        if (programs[static_cast<int>(common)] < 0) fail(name, " is not implemented for ", common);
        return static_cast<Dtype>(results[static_cast<int>(common)]);
    }

    const Program& program(Dtype common) const {
        static std::mutex mutex;
        static std::map<int, Program> known;
        result(common);
        int number = programs[static_cast<int>(common)];
        Image image{RUSHLIGHT_SYMBOL(library_stream), RUSHLIGHT_SYMBOL(library_table)};
        std::lock_guard<std::mutex> lock(mutex);
        return known.try_emplace(number, image, number).first->second;
    }
};

#include "kernels.inc"

/// Runs a pointwise program on operands of the same sizes. It takes two elements or more.
inline Tensor run_flat(const Program& program, std::vector<Tensor> operands) {
    IntArrayRef sizes = operands[0].sizes();
    int64_t numel = operands[0].numel();
    for (Tensor& each : operands) each = each.reshape(-1).expand(std::max<int64_t>(numel, 2));
    return program.run(operands)[0].narrow(0, 0, numel).view(sizes);
}

template <int64_t Bytes>
void copy_row(char* to, int64_t to_step, const char* from, int64_t from_step, int64_t count) {
    if (to_step == 1 && from_step == 1) std::memcpy(to, from, count * Bytes);
    else
        for (int64_t at = 0; at < count; at++)
            std::memcpy(to + at * to_step * Bytes, from + at * from_step * Bytes, Bytes);
}

/// The two have the same sizes and dtype, and do not overlap.
inline void copy_elements(const Tensor& to, const Tensor& from) {
    if (!to.numel()) return;
    char *target = static_cast<char*>(to.data_ptr()), *source = static_cast<char*>(from.data_ptr());
    int64_t width = to.element_size(), last = to.dim() - 1;
    auto row = width == 1   ? copy_row<1>
               : width == 2 ? copy_row<2>
               : width == 4 ? copy_row<4>
                            : copy_row<8>;
    if (to.is_contiguous() && from.is_contiguous()) return row(target, 1, source, 1, to.numel());
    for (int64_t number = 0; number < to.numel() / to.size(last); number++) {
        int64_t to_start = 0, from_start = 0;
        for (int64_t dim = last, rest = number; dim--; rest /= to.sizes()[dim]) {
            to_start += rest % to.sizes()[dim] * to.strides()[dim];
            from_start += rest % to.sizes()[dim] * from.strides()[dim];
        }
        row(target + to_start * width, to.stride(last), source + from_start * width,
            from.stride(last), to.size(last));
    }
}

/// Refuses a number that would overflow when stored as `dtype`. An unsigned type wraps a negative.
inline void check_fits(const Operand& value, Dtype dtype) {
    if (!value.is_number || dtype == kBool || (dtype == kLong && !value.tensor.is_floating_point()))
        return;
    const double tops[] = {1,       255,        127,
                           32767,   2147483647, 0x1.fffffffffffffp62,
                           65504,   0x1.fep127, 0x1.fffffep127,
                           INFINITY};
    double number = value.tensor.item<double>(), top = tops[static_cast<int>(dtype)];
    double bottom = is_float(dtype) || dtype == kByte ? -top : dtype == kLong ? -0x1p63 : -top - 1;
    if (!(bottom <= number && number <= top) && !(is_float(dtype) && !std::isfinite(number)))
        fail(number, " cannot be converted to ", dtype, " without overflow");
}

}  // namespace detail

inline Tensor clone(const Tensor& self) {
    Tensor result = empty(self.sizes(), self.dtype());
    detail::copy_elements(result, self);
    return result;
}

inline Tensor contiguous(const Tensor& self) { return self.is_contiguous() ? self : self.clone(); }

inline Tensor to(const Tensor& self, TensorOptions options) {
    Dtype wanted = options.dtype_or(self.dtype());
    if (wanted == self.dtype()) return self;
    if (!self.numel()) return empty(self.sizes(), wanted);
    return detail::run_flat(detail::kCasts[static_cast<int>(wanted)]->program(self.dtype()),
                            {self});
}

inline Tensor copy_(const Tensor& self, const Operand& source) {
    for (int64_t dim = 0; dim < self.dim(); dim++)
        if (self.size(dim) > 1 && !self.stride(dim))
            detail::fail("cannot write to an expanded tensor; clone it first");
    detail::check_fits(source, self.dtype());
    // A copy of its own, since the source may overlap the target.
    Tensor own = source.tensor.dtype() == self.dtype() ? source.tensor.clone()
                                                       : source.tensor.to(self.dtype());
    detail::copy_elements(self, own.expand(self.sizes()));
    return self;
}

inline Tensor fill_(const Tensor& self, Scalar value) { return self.copy_(value); }
inline Tensor zero_(const Tensor& self) { return self.fill_(0); }

inline Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0) {
    if (tensors.empty()) detail::fail("cat: the list of tensors is empty");
    dim = detail::wrap_dim(dim, tensors[0].dim());
    Dtype dtype = tensors[0].dtype();
    IntArrayRef lengths;
    int64_t total = 0;
    for (const Tensor& each : tensors) {
        total += lengths.emplace_back(each.size(dim));
        dtype = detail::promoted(dtype, each.dtype());
        if (detail::without(each.sizes(), dim) != detail::without(tensors[0].sizes(), dim))
            detail::fail("cat: sizes ", tensors[0].sizes(), " and ", each.sizes(),
                         " differ outside dim ", dim);
    }
    Tensor result = empty(detail::replacing(tensors[0].sizes(), dim, total), dtype);
    std::vector<Tensor> parts = result.split_with_sizes(lengths, dim);
    for (size_t at = 0; at < parts.size(); at++)
        detail::copy_elements(parts[at], tensors[at].to(dtype));
    return result;
}

inline Tensor stack(std::vector<Tensor> tensors, int64_t dim = 0) {
    for (Tensor& each : tensors) each = each.unsqueeze(dim);
    return cat(tensors, dim);
}

inline Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
    if (index.dim() > 1 || (index.dtype() != kLong && index.dtype() != kInt))
        detail::fail("index_select: the index must be a vector of Long or Int, not ", index.dtype(),
                     index.sizes());
    int64_t size = self.size(dim);
    Tensor places = index.to(kLong).contiguous();
    Tensor result =
        empty(detail::replacing(self.sizes(), detail::wrap_dim(dim, self.dim()), index.numel()),
              self.dtype());
    for (int64_t at = 0; at < index.numel(); at++) {
        int64_t place = places.data_ptr<int64_t>()[at];
        if (place < 0) detail::fail("index ", place, " is out of bounds for a dim of size ", size);
        detail::copy_elements(result.select(dim, at), self.select(dim, place));
    }
    return result;
}

inline Tensor flip(const Tensor& self, IntArrayRef dims) {
    std::vector<bool> chosen = detail::marked(dims, self.dim());
    IntArrayRef strides = self.strides();
    int64_t shift = 0;
    for (int64_t dim = 0; dim < self.dim(); dim++) {
        if (!chosen[dim]) continue;
        shift += (self.size(dim) - 1) * strides[dim];
        strides[dim] = -strides[dim];
    }
    return self._restrided(self.sizes(), strides, shift).clone();
}

inline Tensor repeat(const Tensor& self, IntArrayRef repeats) {
    if (repeats.size() < self.sizes().size())
        detail::fail("repeat: ", repeats, " is too few for ", self.dim(), " dims");
    Tensor source = self;
    while (source.sizes().size() < repeats.size()) source = source.unsqueeze(0);
    IntArrayRef sizes, strides, merged;
    for (int64_t dim = 0; dim < source.dim(); dim++) {
        sizes.insert(sizes.end(), {repeats[dim], source.size(dim)});
        strides.insert(strides.end(), {0, source.stride(dim)});
        merged.push_back(detail::count({repeats[dim], source.size(dim)}));
    }
    return source._restrided(sizes, strides).clone().view(merged);
}

}  // namespace rushlight
