// Read a safetensors file: the length of a header in JSON, that header, and then the data.

namespace rushlight {
namespace detail {

/// As much of JSON as these headers have: objects, strings, and arrays of whole numbers.
class Json {
public:
    explicit Json(std::string text) : text_(std::move(text)) {}

    template <class Visit>
    void members(Visit visit) {
        items('{', '}', [&] {
            std::string key = string();
            expect(':');
            visit(key);
        });
    }

    IntArrayRef numbers() {
        IntArrayRef found;
        items('[', ']', [&] {
            size_t start = at_;
            while (at_ < text_.size() && text_[at_] >= '0' && text_[at_] <= '9') at_++;
            if (at_ == start || at_ > start + 18) damaged();
            found.push_back(std::stoll(text_.substr(start, at_ - start)));
        });
        return found;
    }

    std::string string() {
        expect('"');
        std::string found;
        for (char each = next(); each != '"'; each = next())
            found += each == '\\' ? escaped() : std::string(1, each);
        return found;
    }

private:
    [[noreturn]] void damaged() const { fail("its header is damaged at byte ", at_); }

    char next() {
        if (at_ >= text_.size()) damaged();
        return text_[at_++];
    }

    bool takes(char wanted) {
        at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
        return at_ < text_.size() && text_[at_] == wanted && ++at_;
    }

    void expect(char wanted) {
        if (!takes(wanted)) damaged();
    }

    template <class Read>
    void items(char open, char close, Read read) {
        expect(open);
        for (bool is_first = true; !takes(close); is_first = false) {
            if (!is_first && (!takes(',') || takes(close))) damaged();
            read();
        }
    }

    uint32_t four_digits() {
        uint32_t code = 0;
        for (int count = 0; count < 4; count++) {
            size_t digit = std::string("0123456789abcdef").find(static_cast<char>(next() | 0x20));
            if (digit == std::string::npos) damaged();
            code = 16 * code + static_cast<uint32_t>(digit);
        }
        return code;
    }

    std::string escaped() {
        char letter = next();
        size_t place = std::string("bfnrt").find(letter);
        if (letter != 'u')
            return std::string(1, place == std::string::npos ? letter : "\b\f\n\r\t"[place]);
        uint32_t code = four_digits();
        if (code >> 10 == 0x36 && next() == '\\' && next() == 'u')
            code = 0x10000 + (code % 1024 << 10) + four_digits() % 1024;
        int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        std::string bytes(1, static_cast<char>((extra ? 0xFF80 >> extra : 0) | code >> 6 * extra));
        while (extra--) bytes += static_cast<char>(0x80 | (code >> 6 * extra & 0x3F));
        return bytes;
    }

    std::string text_;
    size_t at_ = 0;
};

inline Dtype stored_dtype(const std::string& name) {
    const char* names[] = {"BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};
    for (int at = 0; at < 10; at++)
        if (name == names[at]) return static_cast<Dtype>(at);
    fail("it holds the dtype '", name, "', which is not supported");
}

inline Tensor read_entry(Json& header, const std::string& name, std::istream& file, int64_t start,
                         int64_t end) {
    std::string type;
    IntArrayRef sizes, range;
    header.members([&](const std::string& key) {
        if (key == "dtype") type = header.string();
        else (key == "shape" ? sizes : range) = header.numbers();
    });
    int64_t nbytes = count(sizes) * itemsize(stored_dtype(type));
    if (range.size() != 2 || range[1] - range[0] != nbytes)
        fail("the place of '", name, "' does not fit its sizes");
    if (range[1] > end - start) fail("it is truncated: '", name, "' lies beyond its end");
    Tensor result = empty(sizes, stored_dtype(type));
    if (!file.seekg(start + range[0]).read(static_cast<char*>(result.data_ptr()), nbytes))
        fail("reading '", name, "' failed");
    return result;
}

inline std::map<std::string, Tensor> read_tensors(const std::string& path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    if (!file) fail(std::strerror(errno));
    int64_t end = file.tellg(), length = 0;
    if (!file.seekg(0).read(reinterpret_cast<char*>(&length), 8) || length < 0 || length > end - 8)
        fail("it is truncated, or is no safetensors file");
    std::string text(length, ' ');
    file.read(text.data(), length);
    Json header(std::move(text));
    std::map<std::string, Tensor> found;
    header.members([&](const std::string& name) {
        if (name == "__metadata__") header.members([&](const std::string&) { header.string(); });
        else found[name] = read_entry(header, name, file, 8 + length, end);
    });
    return found;
}

}  // namespace detail

inline std::map<std::string, Tensor> load_safetensors(const std::string& path) {
    try {
        return detail::read_tensors(path);
    } catch (const Error& error) {
        detail::fail("cannot load '", path, "': ", error.what());
    }
}

namespace detail {

inline std::vector<Tensor> load_weights(const std::string& path,
                                        const std::vector<Described>& wanted) {
    std::map<std::string, Tensor> stored = load_safetensors(path);
    std::string problem = "'" + path + "' does not hold this model's weights: '";
    std::vector<Tensor> found;
    for (const Described& each : wanted) {
        auto entry = stored.extract(each.name);
        if (!entry) fail(problem, each.name, "' is missing");
        const Tensor& tensor = found.emplace_back(entry.mapped());
        IntArrayRef sizes = std::vector<int64_t>(each.sizes.begin(), each.sizes.end());
        if (tensor.dtype() != each.dtype || tensor.sizes() != sizes)
            fail(problem, each.name, "' is ", tensor.dtype(), tensor.sizes(), ", not ", each.dtype,
                 sizes);
    }
    if (!stored.empty()) fail(problem, stored.begin()->first, "' is not one of them");
    return found;
}

}  // namespace detail
}  // namespace rushlight
