// The tensor: shared memory, and how its elements lie there.

namespace rushlight {

class Operand;

namespace detail {

/// Memory that kernels can use with aligned vectors. Its contents are undefined.
inline std::shared_ptr<void> allocate(int64_t nbytes) {
    static constexpr std::align_val_t alignment{64};
    void* memory = ::operator new(static_cast<size_t>(nbytes), alignment);
    return {memory, [](void* each) { ::operator delete(each, alignment); }};
}

inline int64_t count(const IntArrayRef& sizes) {
    int64_t total = 1;
    bool is_empty = false;
    for (int64_t size : sizes) {
        if (size < 0) fail("a tensor cannot have a negative size, got ", sizes);
        is_empty |= !size;
        if (__builtin_mul_overflow(total, size ? size : 1, &total) || total >> 60)
            fail("sizes ", sizes, " overflow a 64-bit count of bytes");
    }
    return is_empty ? 0 : total;
}

inline IntArrayRef row_major(const IntArrayRef& sizes) {
    count(sizes);
    IntArrayRef strides = sizes;
    int64_t step = 1;
    for (size_t dim = sizes.size(); dim--;) {
        strides[dim] = step;
        step *= std::max<int64_t>(sizes[dim], 1);
    }
    return strides;
}

/// Counts a dim from the front. A 0-d tensor accepts 0 and -1.
inline int64_t wrap_dim(int64_t dim, int64_t rank) {
    rank = std::max<int64_t>(rank, 1);
    if (dim < -rank || dim >= rank)
        fail("Dimension out of range: got ", dim, ", but the range is [", -rank, ", ", rank - 1,
             "]");
    return dim < 0 ? dim + rank : dim;
}

}  // namespace detail

/// Copies and views share memory, which lasts for as long as any of them does.
class Tensor {
public:
    Tensor() = default;

    Tensor(std::shared_ptr<void> memory, Dtype dtype, IntArrayRef sizes, IntArrayRef strides,
           int64_t offset = 0)
        : memory_(std::move(memory)),
          dtype_(dtype),
          sizes_(std::move(sizes)),
          strides_(std::move(strides)),
          offset_(offset),
          numel_(detail::count(sizes_)),
          is_defined_(true) {}

    Tensor(const Tensor&) = default;
    Tensor(Tensor&&) = default;
    Tensor& operator=(const Tensor&) & = default;
    Tensor& operator=(Tensor&&) & = default;
    /// Assigning to a view, as in `x[0] = 1`, writes its elements.
    void operator=(const Operand& source) && { copy_(source); }

    bool defined() const { return is_defined_; }
    Dtype dtype() const { return checked().dtype_; }
    Dtype scalar_type() const { return dtype(); }
    Device device() const { return kCPU; }
    TensorOptions options() const { return dtype(); }
    const IntArrayRef& sizes() const { return checked().sizes_; }
    const IntArrayRef& strides() const { return checked().strides_; }
    int64_t dim() const { return static_cast<int64_t>(sizes().size()); }
    int64_t size(int64_t dim) const { return sizes_[existing(dim)]; }
    int64_t stride(int64_t dim) const { return strides_[existing(dim)]; }
    int64_t numel() const { return checked().numel_; }
    int64_t storage_offset() const { return offset_; }
    int64_t element_size() const { return detail::itemsize(dtype()); }
    bool is_floating_point() const { return detail::is_float(dtype()); }
    bool is_cuda() const { return false; }
    Tensor cpu() const { return *this; }
    Tensor cuda() const { return to(kCUDA); }
    Tensor operator[](int64_t index) const { return select(0, index); }

    bool is_contiguous() const {
        int64_t step = 1;
        for (size_t dim = sizes().size(); dim--; step *= sizes_[dim])
            if (sizes_[dim] != 1 && strides_[dim] != step) return !numel_;
        return true;
    }

    void* data_ptr() const {
        return static_cast<char*>(memory_.get()) + (numel() ? offset_ * element_size() : 0);
    }

    template <class T>
    T* data_ptr() const {
        constexpr Dtype wanted = detail::dtype_of<std::remove_const_t<T>>();
        if (dtype() != wanted)
            detail::fail("data_ptr: the tensor holds ", dtype(), ", not ", wanted);
        return static_cast<T*>(data_ptr());
    }

    Scalar item() const {
        if (numel() != 1)
            detail::fail("item: a tensor of ", numel(), " elements is not one number");
        if (is_floating_point()) return *to(kDouble).data_ptr<double>();
        int64_t whole = *to(kLong).data_ptr<int64_t>();
        return dtype() == kBool ? Scalar(whole != 0) : Scalar(whole);
    }

    template <class T>
    T item() const {
        return item().to<T>();
    }

    /// Another view of this memory. Nothing checks that it stays inside.
    Tensor _restrided(IntArrayRef sizes, IntArrayRef strides, int64_t shift = 0) const {
        return {memory_, dtype(), std::move(sizes), std::move(strides), offset_ + shift};
    }

#include "methods.inc"

private:
    const Tensor& checked() const {
        if (!is_defined_) detail::fail("the tensor is undefined");
        return *this;
    }

    size_t existing(int64_t at) const {
        if (!dim()) detail::fail("a 0-d tensor has no dim ", at);
        return static_cast<size_t>(detail::wrap_dim(at, dim()));
    }

    std::shared_ptr<void> memory_;
    Dtype dtype_ = kFloat;
    IntArrayRef sizes_, strides_;
    int64_t offset_ = 0, numel_ = 0;
    bool is_defined_ = false;
};

inline Tensor empty(IntArrayRef sizes, TensorOptions options = {}) {
    int64_t nbytes = detail::count(sizes) * detail::itemsize(options.dtype());
    return {detail::allocate(nbytes), options.dtype(), sizes, detail::row_major(sizes)};
}

/// A tensor or a number, as pointwise ops take them.
class Operand {
public:
    Operand(std::nullopt_t = std::nullopt) : is_number(false) {}  // A bound that is left out.
    Operand(Tensor given) : tensor(std::move(given)), is_number(false) {}
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
    Operand(T number) : Operand(Scalar(number)) {}

    Operand(Scalar number) : tensor(empty({}, number.type())), is_number(true) {
        if (number.type() == kDouble) *tensor.data_ptr<double>() = number.toDouble();
        else if (number.type() == kLong) *tensor.data_ptr<int64_t>() = number.toLong();
        else *tensor.data_ptr<bool>() = number.to<bool>();
    }

    Tensor tensor;
    bool is_number;
};

}  // namespace rushlight
