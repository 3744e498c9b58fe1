// New tensors.

namespace rushlight {
namespace detail {

inline Dtype default_for(Dtype number) { return is_float(number) ? kFloat : number; }

/// A number, a vector, or braces of these, as `tensor` takes them.
struct Nested {
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
    Nested(T number) : numbers{Scalar(number)} {}

    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
    Nested(const std::vector<T>& items) : sizes(items.size()) {
        for (T each : items) numbers.push_back(each);
    }

    Nested(std::initializer_list<Nested> items) {
        for (const Nested& each : items) {
            if (each.sizes != items.begin()->sizes)
                fail("tensor: the lists have different lengths");
            numbers.insert(numbers.end(), each.numbers.begin(), each.numbers.end());
        }
        sizes = with(items.size() ? items.begin()->sizes : IntArrayRef(), 0, items.size());
    }

    IntArrayRef sizes;
    std::vector<Scalar> numbers;
};

/// Returns a vector of `make(0)` to `make(count - 1)`.
template <class T, class Make>
Tensor generated(int64_t count, Make make) {
    Tensor result = empty(count, dtype_of<T>());
    T* data = result.data_ptr<T>();
    for (int64_t at = 0; at < count; at++) data[at] = make(at);
    return result;
}

}  // namespace detail

inline Tensor full(IntArrayRef sizes, Scalar value, TensorOptions options = {}) {
    return empty(sizes, options.dtype_or(detail::default_for(value.type()))).fill_(value);
}

inline Tensor zeros(IntArrayRef sizes, TensorOptions options = {}) {
    return full(sizes, 0.0, options);
}
inline Tensor ones(IntArrayRef sizes, TensorOptions options = {}) {
    return full(sizes, 1.0, options);
}
inline Tensor scalar_tensor(Scalar value, TensorOptions options = {}) {
    return full({}, value, options.dtype());
}

inline Tensor full_like(const Tensor& input, Scalar value, TensorOptions options = {}) {
    return full(input.sizes(), value, options.dtype_or(input.dtype()));
}

inline Tensor zeros_like(const Tensor& input, TensorOptions options = {}) {
    return full_like(input, 0, options);
}
inline Tensor ones_like(const Tensor& input, TensorOptions options = {}) {
    return full_like(input, 1, options);
}

inline Tensor arange(Scalar start, Scalar end, Scalar step, TensorOptions options = {}) {
    bool is_whole = !start.isFloatingPoint() && !end.isFloatingPoint() && !step.isFloatingPoint();
    Dtype dtype = options.dtype_or(is_whole ? kLong : kFloat);
    if (dtype == kBool) detail::fail("arange is not implemented for Bool");
    // Whole numbers are exact in a long double, on x86-64 and on AArch64's Linux.
    auto exact = [&](Scalar x) { return dtype == kLong ? x.toLong() : x.to<long double>(); };
    long double first = exact(start), gap = exact(step), span = exact(end) - first;
    long double count =
        std::ceil(is_whole ? span / gap : static_cast<double>(span) / static_cast<double>(gap));
    if (!(span * gap >= 0 && count < 0x1p60 && count >= 0))
        detail::fail("arange: step ", step.toDouble(), " does not lead from ", start.toDouble(),
                     " to ", end.toDouble());
    auto real = [&](int64_t at) {
        return start.toDouble() + step.toDouble() * static_cast<double>(at);
    };
    auto whole = [&](int64_t at) {
        return static_cast<int64_t>(std::trunc(first) + std::trunc(gap) * at);
    };
    int64_t length = static_cast<int64_t>(count);
    return (detail::is_float(dtype) ? detail::generated<double>(length, real)
                                    : detail::generated<int64_t>(length, whole))
        .to(dtype);
}

inline Tensor arange(Scalar start, Scalar end, TensorOptions options = {}) {
    return arange(start, end, 1, options);
}
inline Tensor arange(Scalar end, TensorOptions options = {}) { return arange(0, end, 1, options); }

/// Integers give `kLong`, and floats `kFloat`, unless the options say otherwise.
inline Tensor tensor(const detail::Nested& data, TensorOptions options = {}) {
    int64_t count = static_cast<int64_t>(data.numbers.size());
    Dtype given = count ? kBool : kDouble;
    for (const Scalar& each : data.numbers) given = std::max(given, each.type());
    Tensor flat = given == kDouble
                      ? detail::generated<double>(
                            count, [&](int64_t at) { return data.numbers[at].toDouble(); })
                      : detail::generated<int64_t>(
                            count, [&](int64_t at) { return data.numbers[at].toLong(); });
    Dtype dtype = options.dtype_or(detail::default_for(given));
    if (count && !detail::is_float(dtype))
        for (const Tensor& extreme : {flat.min(), flat.max()})
            detail::check_fits(extreme.item(), dtype);
    return flat.to(dtype).view(data.sizes);
}

/// Shares the caller's memory, which must outlive the tensor and its views.
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides,
                        TensorOptions options = {}) {
    if (strides.size() != sizes.size() ||
        std::any_of(strides.begin(), strides.end(), [](int64_t x) { return x < 0; }))
        detail::fail("from_blob: strides ", strides, " do not suit sizes ", sizes);
    if (!data && detail::count(sizes)) detail::fail("from_blob: the pointer is null");
    return {std::shared_ptr<void>(std::shared_ptr<void>(), data), options.dtype(), sizes, strides};
}

inline Tensor from_blob(void* data, IntArrayRef sizes, TensorOptions options = {}) {
    return from_blob(data, sizes, detail::row_major(sizes), options);
}

}  // namespace rushlight
