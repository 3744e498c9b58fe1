// Run a compiled program: find a variant whose guards hold for the sizes, and give it memory.

namespace rushlight::detail {

/// The two symbols of an object file. `_cpp/objects.py` describes the stream.
struct Image {
    const int32_t* stream;
    const void* const* table;
};

using Numbers = std::vector<int32_t>;

/// Braces evaluate from left to right, so `{read(), read()}` fills fields in order.
struct Reader {
    const int32_t* next;

    int32_t number() { return *next++; }
    Dtype dtype() { return static_cast<Dtype>(number()); }
    Numbers numbers() {
        return list([this] { return number(); });
    }

    std::string text() {
        Numbers bytes = numbers();
        return {bytes.begin(), bytes.end()};
    }

    template <class Read>
    std::vector<std::invoke_result_t<Read>> list(Read read) {
        std::vector<std::invoke_result_t<Read>> items(number());
        for (auto& each : items) each = read();
        return items;
    }
};

struct Dim {
    std::string name;
    int32_t least, most;  // A `most` of 0 is no limit.
};

/// An input, a weight or an output. A dynamic size of an input is `~` its dim's number.
struct Described {
    std::string name;
    Dtype dtype;
    Numbers sizes;
};

/// See `_cpp/variants.py`.
struct Variant {
    Numbers code;
    std::string failure;
    Numbers words, sources, scalars;
    int32_t arena_bytes, most_pieces;
    std::vector<Described> outputs;
    std::vector<std::string> checks;
};

/// The driver of a check. Its words: where its verdict is, the slot for failures, and its number.
inline int check(const int64_t* words, int64_t* table, int64_t, void*) {
    if (!reinterpret_cast<const uint8_t*>(table[words[0]])[words[1]]) return 0;
    table[words[2]] = words[3];
    return 1;
}

/// Division rounds down, as in Python. Returns false for a guard that fails, or on overflow.
inline bool calculate(Opcode opcode, int64_t a, int64_t b, int64_t& result) {
    switch (opcode) {
        case Opcode::Add: return !__builtin_add_overflow(a, b, &result);
        case Opcode::Subtract: return !__builtin_sub_overflow(a, b, &result);
        case Opcode::Multiply: return !__builtin_mul_overflow(a, b, &result);
        case Opcode::Least: result = std::min(a, b); return true;
        case Opcode::Most: result = std::max(a, b); return true;
        case Opcode::Equal: return a == b;
        case Opcode::Unequal: return a != b;
        case Opcode::Less: return a < b;
        case Opcode::AtMost: return a <= b;
        default: break;
    }
    if (!b) return false;
    int64_t quotient = a / b - (a % b && (a < 0) != (b < 0));
    result = opcode == Opcode::Divide ? quotient : a - quotient * b;
    return true;
}

inline void require_vectors([[maybe_unused]] int32_t bytes) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if ((bytes == 64 && !__builtin_cpu_supports("avx512bw")) ||
        (bytes == 32 && !__builtin_cpu_supports("avx2")))
        fail("this code needs ", bytes == 64 ? "AVX-512" : "AVX2",
             ", which the processor lacks; export it for another cpu");
#endif
}

class Program {
public:
    Program(Image image, int number) : image_table_(image.table) {
        require_vectors(image.stream[0]);
        Reader in{image.stream + image.stream[1 + number]};
        auto described = [&] { return Described{in.text(), in.dtype(), in.numbers()}; };
        dims_ = in.list([&] { return Dim{in.text(), in.number(), in.number()}; });
        inputs_ = in.list(described);
        weights_ = in.list(described);
        variants_ = in.list([&] {
            return Variant{in.numbers(), in.text(),          in.numbers(),
                           in.numbers(), in.numbers(),       in.number(),
                           in.number(),  in.list(described), in.list([&] { return in.text(); })};
        });
    }

    Dtype input_dtype() const { return inputs_[0].dtype; }
    const std::vector<Described>& weights() const { return weights_; }

    std::vector<Tensor> run(std::vector<Tensor> sources,
                            const std::vector<Tensor>& weights = {}) const {
        std::vector<int64_t> arguments = sizes_of_dims(sources), registers;
        arguments.push_back(std::max(get_num_threads(), 2));
        for (const Variant& variant : variants_) {
            if (!bind(variant, arguments, registers)) continue;
            if (!variant.failure.empty())
                fail("the model raises at ", named(arguments), ": ", variant.failure);
            for (Tensor& each : sources) each = each.contiguous();
            return launch(variant, registers, sources, weights);
        }
        fail("no plan was compiled for ", named(arguments),
             "; give each dynamic dim a max, so that the export tries every size");
    }

private:
    std::vector<int64_t> sizes_of_dims(const std::vector<Tensor>& inputs) const {
        std::vector<int64_t> found(dims_.size(), -1);
        for (size_t at = 0; at < inputs.size(); at++) {
            const Described& wanted = inputs_[at];
            const IntArrayRef& sizes = inputs[at].sizes();
            if (inputs[at].dtype() != wanted.dtype)
                fail("input ", at, " must be ", wanted.dtype, ", not ", inputs[at].dtype());
            bool fits = sizes.size() == wanted.sizes.size();
            for (size_t dim = 0; fits && dim < sizes.size(); dim++) {
                if (wanted.sizes[dim] >= 0) fits = sizes[dim] == wanted.sizes[dim];
                else take(at, ~wanted.sizes[dim], sizes[dim], found);
            }
            if (!fits)
                fail("input ", at, " must have sizes ", spelled(wanted.sizes), ", not ", sizes);
        }
        return found;
    }

    void take(size_t input, int32_t number, int64_t size, std::vector<int64_t>& found) const {
        const Dim& dim = dims_[number];
        if (size < dim.least)
            fail("input ", input, ": ", dim.name, " must be at least ", dim.least, ", not ", size);
        if (dim.most && size > dim.most)
            fail("input ", input, ": ", dim.name, " must be at most ", dim.most, ", not ", size);
        if (found[number] >= 0 && found[number] != size)
            fail("input ", input, ": ", dim.name, " is ", size, " here, and ", found[number],
                 " in an earlier dim");
        found[number] = size;
    }

    std::string spelled(const Numbers& sizes) const {
        std::string text;
        for (int32_t size : sizes)
            text +=
                (text.empty() ? "" : ", ") + (size < 0 ? dims_[~size].name : std::to_string(size));
        return "[" + text + "]";
    }

    std::string named(const std::vector<int64_t>& sizes) const {
        std::string text;
        for (size_t at = 0; at < dims_.size(); at++)
            text += (at ? ", " : "") + dims_[at].name + " = " + std::to_string(sizes[at]);
        return text;
    }

    bool bind(const Variant& variant, const std::vector<int64_t>& arguments,
              std::vector<int64_t>& registers) const {
        registers.clear();
        for (size_t at = 0; at < variant.code.size(); at += 3) {
            const int32_t* operands = &variant.code[at + 1];
            auto opcode = static_cast<Opcode>(variant.code[at]);
            int64_t result = 0;
            if (opcode == Opcode::Argument) result = arguments[operands[0]];
            else if (opcode == Opcode::Constant) std::memcpy(&result, operands, 8);
            else if (opcode == Opcode::Function) result = word_of(image_table_[operands[0]]);
            else if (opcode == Opcode::Checker) result = word_of(check);
            else if (opcode == Opcode::ToDouble)
                result = bits_of(static_cast<double>(registers[operands[0]]));
            else if (!calculate(opcode, registers[operands[0]], registers[operands[1]], result))
                return false;
            registers.push_back(result);
        }
        return true;
    }

    static int64_t bits_of(double number) {
        int64_t bits;
        std::memcpy(&bits, &number, 8);
        return bits;
    }

    /// Each thread keeps its largest arena, since fresh pages cost more than most kernels.
    static void* arena(int64_t nbytes) {
        thread_local std::shared_ptr<void> memory;
        thread_local int64_t size = -1;
        if (nbytes > size) {
            memory = allocate(nbytes);
            size = nbytes;
        }
        return memory.get();
    }

    std::vector<Tensor> launch(const Variant& variant, const std::vector<int64_t>& registers,
                               const std::vector<Tensor>& inputs,
                               const std::vector<Tensor>& weights) const {
        auto values = [&](const Numbers& numbers) {
            std::vector<int64_t> found(numbers.size());
            for (size_t at = 0; at < found.size(); at++) found[at] = registers[numbers[at]];
            return found;
        };
        std::vector<int64_t> table;
        int32_t count = static_cast<int32_t>(inputs.size());
        for (int32_t at : variant.sources)
            table.push_back(
                word_of(at < 0 ? image_table_[~at]
                               : (at < count ? inputs[at] : weights[at - count]).data_ptr()));
        std::vector<Tensor> outputs;
        for (const Described& each : variant.outputs) {
            outputs.push_back(empty(values(each.sizes), each.dtype));
            table.push_back(word_of(outputs.back().data_ptr()));
        }
        table.push_back(word_of(arena(registers[variant.arena_bytes])));
        size_t failed = table.size();
        table.push_back(0);
        for (int64_t each : values(variant.scalars)) table.push_back(each);
        if (!run_on_threads(values(variant.words).data(), table.data(),
                            registers[variant.most_pieces] > 1))
            fail(variant.checks[table[failed] - 1]);
        return outputs;
    }

    const void* const* image_table_;
    std::vector<Dim> dims_;
    std::vector<Described> inputs_, weights_;
    std::vector<Variant> variants_;
};

}  // namespace rushlight::detail
