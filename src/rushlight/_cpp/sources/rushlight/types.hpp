// Errors, dtypes, devices, options and scalars.

namespace rushlight {

/// All that this library throws, but for `std::bad_alloc`.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

enum class ScalarType : int8_t {
    Bool,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Half,
    BFloat16,
    Float,
    Double
};
using Dtype = ScalarType;

inline constexpr Dtype kBool = Dtype::Bool, kByte = Dtype::Byte, kChar = Dtype::Char,
                       kShort = Dtype::Short, kInt = Dtype::Int, kLong = Dtype::Long,
                       kHalf = Dtype::Half, kBFloat16 = Dtype::BFloat16, kFloat = Dtype::Float,
                       kDouble = Dtype::Double;
inline constexpr Dtype kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt,
                       kInt64 = kLong, kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;

enum class Device { CPU, CUDA };
inline constexpr Device kCPU = Device::CPU, kCUDA = Device::CUDA;

/// The elements of the half types. To compute with them, convert their tensor to `kFloat`.
struct Half {
    uint16_t bits;
};
struct BFloat16 {
    uint16_t bits;
};

/// Sizes, strides or dims. Unlike libtorch's, it owns its numbers.
struct IntArrayRef : std::vector<int64_t> {
    IntArrayRef() = default;
    IntArrayRef(std::initializer_list<int64_t> numbers) : std::vector<int64_t>(numbers) {}
    IntArrayRef(std::vector<int64_t> numbers) : std::vector<int64_t>(std::move(numbers)) {}
    template <class T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int> = 0>
    IntArrayRef(T number) : std::vector<int64_t>(1, static_cast<int64_t>(number)) {}
    std::vector<int64_t> vec() const { return *this; }
};

inline std::ostream& operator<<(std::ostream& out, Dtype dtype) {
    const char* names[] = {"Bool", "Byte", "Char",     "Short", "Int",
                           "Long", "Half", "BFloat16", "Float", "Double"};
    return out << names[static_cast<int>(dtype)];
}

inline std::ostream& operator<<(std::ostream& out, const IntArrayRef& numbers) {
    out << '[';
    for (size_t at = 0; at < numbers.size(); at++) out << (at ? ", " : "") << numbers[at];
    return out << ']';
}

namespace detail {

#include "constants.inc"

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
    std::ostringstream message;
    (message << ... << parts);
    throw Error(message.str());
}

template <class T>
constexpr Dtype dtype_of() {
    if constexpr (std::is_same_v<T, bool>) return kBool;
    else if constexpr (std::is_same_v<T, uint8_t>) return kByte;
    else if constexpr (std::is_same_v<T, int8_t>) return kChar;
    else if constexpr (std::is_same_v<T, int16_t>) return kShort;
    else if constexpr (std::is_same_v<T, int32_t>) return kInt;
    else if constexpr (std::is_same_v<T, int64_t>) return kLong;
    else if constexpr (std::is_same_v<T, Half>) return kHalf;
    else if constexpr (std::is_same_v<T, BFloat16>) return kBFloat16;
    else if constexpr (std::is_same_v<T, float>) return kFloat;
    else {
        static_assert(std::is_same_v<T, double>,
                      "elements have the fixed-width types, such as int64_t");
        return kDouble;
    }
}

inline int64_t itemsize(Dtype dtype) {
    const int64_t sizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
    return sizes[static_cast<int>(dtype)];
}

inline bool is_float(Dtype dtype) { return dtype >= kHalf; }

/// Bools come before integers, and those before floats.
inline int kind(Dtype dtype) { return (dtype != kBool) + is_float(dtype); }

inline Dtype widened(Dtype dtype) { return dtype == kHalf || dtype == kBFloat16 ? kFloat : dtype; }

inline Dtype promoted(Dtype a, Dtype b) {
    return static_cast<Dtype>(kPromoted[static_cast<int>(a)][static_cast<int>(b)]);
}

inline void require_cpu(Device device) {
    if (device != kCPU) fail("CUDA is not supported: rushlight's C++ API runs on the CPU only");
}

}  // namespace detail

class TensorOptions {
public:
    TensorOptions() = default;
    TensorOptions(Dtype dtype) : dtype_(dtype) {}
    TensorOptions(Device device) { detail::require_cpu(device); }
    TensorOptions dtype(Dtype dtype) const { return dtype; }
    Dtype dtype() const { return dtype_or(kFloat); }
    Dtype dtype_or(Dtype otherwise) const { return dtype_.value_or(otherwise); }
    Device device() const { return kCPU; }

    TensorOptions device(Device device) const {
        detail::require_cpu(device);
        return *this;
    }

    TensorOptions requires_grad(bool wanted) const {
        if (wanted)
            detail::fail("requires_grad is not supported: rushlight's C++ API has no autograd");
        return *this;
    }

private:
    std::optional<Dtype> dtype_;
};

inline TensorOptions dtype(Dtype dtype) { return dtype; }
inline TensorOptions device(Device device) { return device; }

/// A number of any arithmetic type.
class Scalar {
public:
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
    Scalar(T value)
        : type_(std::is_same_v<T, bool> ? kBool
                : std::is_integral_v<T> ? kLong
                                        : kDouble),
          real_(static_cast<double>(value)) {
        if constexpr (std::is_integral_v<T>) {
            whole_ = static_cast<int64_t>(value);
            if (std::is_unsigned_v<T> && whole_ < 0)
                detail::fail(+value, " does not fit in 64 signed bits");
        }
    }

    Dtype type() const { return type_; }
    bool isFloatingPoint() const { return type_ == kDouble; }
    double toDouble() const { return real_; }
    int64_t toLong() const { return to<int64_t>(); }

    /// Throws if an integer type cannot hold the number.
    template <class T>
    T to() const {
        if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
            bool fits = !isFloatingPoint() || (real_ >= -0x1p63 && real_ < 0x1p63);
            int64_t whole = isFloatingPoint() && fits ? static_cast<int64_t>(real_) : whole_;
            T result = static_cast<T>(whole);
            if (!fits || static_cast<int64_t>(result) != whole ||
                (std::is_unsigned_v<T> && whole < 0))
                detail::fail(real_, " cannot be converted to this type without overflow");
            return result;
        } else {
            return isFloatingPoint() ? static_cast<T>(real_) : static_cast<T>(whole_);
        }
    }

private:
    Dtype type_;
    double real_;
    int64_t whole_ = 0;
};

}  // namespace rushlight
