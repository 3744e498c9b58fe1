// Views, which share their tensor's memory.

namespace rushlight {
namespace detail {

inline IntArrayRef without(IntArrayRef numbers, int64_t at) {
    numbers.erase(numbers.begin() + at);
    return numbers;
}

inline IntArrayRef with(IntArrayRef numbers, int64_t at, const IntArrayRef& added) {
    numbers.insert(numbers.begin() + at, added.begin(), added.end());
    return numbers;
}

inline IntArrayRef replacing(IntArrayRef numbers, int64_t at, int64_t number) {
    numbers[at] = number;
    return numbers;
}

/// Says for each dim whether it is among `dims`.
inline std::vector<bool> marked(const IntArrayRef& dims, int64_t rank) {
    std::vector<bool> marks(std::max<int64_t>(rank, 1));
    for (int64_t dim : dims) {
        if (marks[wrap_dim(dim, rank)]) fail("a dim appears more than once in ", dims);
        marks[wrap_dim(dim, rank)] = true;
    }
    return marks;
}

inline IntArrayRef broadcast(IntArrayRef a, const IntArrayRef& b) {
    if (a.size() < b.size()) return broadcast(b, a);
    IntArrayRef result = a;
    for (size_t dim = 0, added = a.size() - b.size(); dim < b.size(); dim++) {
        int64_t& size = result[added + dim];
        if (size == 1) size = b[dim];
        else if (b[dim] != 1 && b[dim] != size) fail("shapes ", a, " and ", b, " do not broadcast");
    }
    return result;
}

inline IntArrayRef inferred(const IntArrayRef& sizes, int64_t numel) {
    IntArrayRef result = sizes;
    auto open = std::find(result.begin(), result.end(), -1);
    if (open != result.end()) {
        *open = 1;
        *open = count(result) ? numel / count(result) : -1;
    }
    if ((open != result.end() && *open < 0) || count(result) != numel)
        fail("shape ", sizes, " is invalid for input of size ", numel);
    return result;
}

/// Returns strides that show the same elements in other sizes, if any do.
inline std::optional<IntArrayRef> view_strides(const Tensor& x, const IntArrayRef& sizes) {
    IntArrayRef strides = row_major(sizes);
    if (x.is_contiguous()) return strides;
    int64_t from = x.dim(), to = static_cast<int64_t>(sizes.size());
    while (from) {
        int64_t length = 1, step = 1, covered = 1;  // Of the next evenly spaced run of dims.
        for (;
             from && (length == 1 || x.size(from - 1) == 1 || x.stride(from - 1) == length * step);
             from--) {
            if (length == 1) step = x.stride(from - 1);
            length *= x.size(from - 1);
        }
        for (; to && covered < length; covered *= sizes[to]) strides[--to] = covered * step;
        if (covered != length) return std::nullopt;
    }
    return strides;
}

}  // namespace detail

inline Tensor view(const Tensor& self, IntArrayRef sizes) {
    sizes = detail::inferred(sizes, self.numel());
    auto strides = detail::view_strides(self, sizes);
    if (!strides)
        detail::fail("view: strides ", self.strides(), " cannot show sizes ", sizes,
                     "; use reshape");
    return self._restrided(sizes, *strides);
}

inline Tensor reshape(const Tensor& self, IntArrayRef sizes) {
    sizes = detail::inferred(sizes, self.numel());
    return (detail::view_strides(self, sizes) ? self : self.clone()).view(sizes);
}

inline Tensor view_as(const Tensor& self, const Tensor& other) { return self.view(other.sizes()); }
inline Tensor reshape_as(const Tensor& self, const Tensor& other) {
    return self.reshape(other.sizes());
}

inline Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1) {
    int64_t start = detail::wrap_dim(start_dim, self.dim()),
            end = detail::wrap_dim(end_dim, self.dim());
    if (start > end) detail::fail("flatten: start_dim cannot come after end_dim");
    IntArrayRef sizes = self.dim() ? self.sizes() : IntArrayRef{1};
    for (; end > start; end--)
        sizes =
            detail::without(detail::replacing(sizes, end - 1, sizes[end - 1] * sizes[end]), end);
    return self.reshape(sizes);
}

inline Tensor unflatten(const Tensor& self, int64_t dim, IntArrayRef sizes) {
    sizes = detail::inferred(sizes, self.size(dim));
    dim = detail::wrap_dim(dim, self.dim());
    return self.view(detail::with(detail::without(self.sizes(), dim), dim, sizes));
}

inline Tensor unsqueeze(const Tensor& self, int64_t dim) {
    dim = detail::wrap_dim(dim, self.dim() + 1);
    int64_t stride = dim < self.dim() ? self.size(dim) * self.stride(dim) : 1;
    return self._restrided(detail::with(self.sizes(), dim, 1),
                           detail::with(self.strides(), dim, stride));
}

inline Tensor select(const Tensor& self, int64_t dim, int64_t index) {
    int64_t size = self.size(dim);
    if (index < -size || index >= size)
        detail::fail("index ", index, " is out of bounds for a dim of size ", size);
    dim = detail::wrap_dim(dim, self.dim());
    int64_t shift = (index < 0 ? index + size : index) * self.stride(dim);
    return self._restrided(detail::without(self.sizes(), dim), detail::without(self.strides(), dim),
                           shift);
}

inline Tensor squeeze(const Tensor& self, IntArrayRef dims = {}) {
    std::vector<bool> chosen = detail::marked(dims, self.dim());
    Tensor result = self;
    for (int64_t dim = self.dim(); dim--;)
        if (self.size(dim) == 1 && (dims.empty() || chosen[dim])) result = result.select(dim, 0);
    return result;
}

inline Tensor permute(const Tensor& self, IntArrayRef dims) {
    if (dims.size() != self.sizes().size())
        detail::fail("permute: ", dims, " is no order of ", self.dim(), " dims");
    detail::marked(dims, self.dim());
    IntArrayRef sizes, strides;
    for (int64_t dim : dims) {
        sizes.push_back(self.size(dim));
        strides.push_back(self.stride(dim));
    }
    return self._restrided(sizes, strides);
}

inline Tensor movedim(const Tensor& self, int64_t source, int64_t destination) {
    source = detail::wrap_dim(source, self.dim());
    destination = detail::wrap_dim(destination, self.dim());
    if (source == destination) return self;
    auto moved = [&](const IntArrayRef& x) {
        return detail::with(detail::without(x, source), destination, x[source]);
    };
    return self._restrided(moved(self.sizes()), moved(self.strides()));
}

inline Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
    dim0 = detail::wrap_dim(dim0, self.dim());
    dim1 = detail::wrap_dim(dim1, self.dim());
    if (dim0 == dim1) return self;
    auto swapped = [&](const IntArrayRef& x) {
        return detail::replacing(detail::replacing(x, dim0, x[dim1]), dim1, x[dim0]);
    };
    return self._restrided(swapped(self.sizes()), swapped(self.strides()));
}

inline Tensor t(const Tensor& self) {
    if (self.dim() > 2) detail::fail("t: the tensor must have at most 2 dims, not ", self.dim());
    return self.transpose(0, -1);
}

inline Tensor expand(const Tensor& self, IntArrayRef sizes) {
    int64_t added = static_cast<int64_t>(sizes.size()) - self.dim();
    IntArrayRef strides = std::vector<int64_t>(sizes.size());
    for (int64_t dim = 0; dim < self.dim(); dim++) {
        if (added >= 0 && sizes[added + dim] == -1) sizes[added + dim] = self.size(dim);
        if (added >= 0 && sizes[added + dim] == self.size(dim))
            strides[added + dim] = self.stride(dim);
        else if (added < 0 || self.size(dim) != 1)
            detail::fail("sizes ", self.sizes(), " cannot be expanded to ", sizes);
    }
    return self._restrided(sizes, strides);
}

inline Tensor expand_as(const Tensor& self, const Tensor& other) {
    return self.expand(other.sizes());
}
inline Tensor broadcast_to(const Tensor& self, IntArrayRef sizes) { return self.expand(sizes); }

inline Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                    std::optional<int64_t> end = {}, int64_t step = 1) {
    if (step < 1) detail::fail("a slice's step must be greater than zero");
    int64_t size = self.size(dim), stride = self.stride(dim);
    auto within = [size](int64_t bound) {
        return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
    };
    int64_t first = within(start.value_or(0)), last = within(end.value_or(size));
    int64_t count = last > first ? (last - first - 1) / step + 1 : 0;
    dim = detail::wrap_dim(dim, self.dim());
    IntArrayRef strides =
        detail::replacing(self.strides(), dim, count > 1 ? stride * step : stride);
    return self._restrided(detail::replacing(self.sizes(), dim, count), strides, first * stride);
}

inline Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
    int64_t size = self.size(dim), first = start < 0 ? start + size : start;
    if (first < 0 || length < 0 || length > size - first)
        detail::fail("narrow: start ", start, " and length ", length, " do not fit size ", size);
    return self.slice(dim, first, first + length);
}

inline std::vector<Tensor> split(const Tensor& self, int64_t split_size, int64_t dim = 0) {
    int64_t size = self.size(dim);
    if (split_size < (size > 0)) detail::fail("split: the size must be positive, not ", split_size);
    if (split_size >= size) return {self};
    std::vector<Tensor> parts;
    for (int64_t start = 0; start < size; start += split_size)
        parts.push_back(self.slice(dim, start, start + split_size));
    return parts;
}

inline std::vector<Tensor> split_with_sizes(const Tensor& self, IntArrayRef sizes,
                                            int64_t dim = 0) {
    std::vector<Tensor> parts;
    int64_t start = 0;
    for (int64_t size : sizes) {
        parts.push_back(self.narrow(dim, start, size));
        start += size;
    }
    if (start != self.size(dim))
        detail::fail("split: sizes ", sizes, " must add up to ", self.size(dim));
    return parts;
}

inline std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim = 0) {
    if (chunks < 1) detail::fail("chunk: the count must be positive, not ", chunks);
    if (!self.size(dim)) return std::vector<Tensor>(chunks, self);
    return self.split((self.size(dim) - 1) / chunks + 1, dim);
}

inline std::vector<Tensor> unbind(const Tensor& self, int64_t dim = 0) {
    std::vector<Tensor> parts;
    for (int64_t index = 0; index < self.size(dim); index++)
        parts.push_back(self.select(dim, index));
    return parts;
}

}  // namespace rushlight
