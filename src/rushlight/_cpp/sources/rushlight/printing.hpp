// Print a tensor as rows of numbers, and then its dtype and sizes.

namespace rushlight {
namespace detail {

inline std::vector<std::string> numerals(const Tensor& x) {
    Tensor flat = x.to(x.is_floating_point() ? kDouble : kLong).contiguous();
    std::vector<std::string> texts;
    for (int64_t at = 0; at < x.numel(); at++) {
        std::ostringstream text;
        if (x.is_floating_point()) text << flat.data_ptr<double>()[at];
        else text << flat.data_ptr<int64_t>()[at];
        texts.push_back(text.str());
    }
    return texts;
}

}  // namespace detail

inline std::ostream& operator<<(std::ostream& out, const Tensor& x) {
    if (!x.defined()) return out << "[ Tensor (undefined) ]";
    std::vector<std::string> texts = detail::numerals(x);
    size_t width = 0, row = x.dim() > 1 ? x.size(-1) : 1,
           matrix = x.dim() > 2 ? row * x.size(-2) : texts.size();
    for (const std::string& each : texts) width = std::max(width, each.size());
    for (size_t at = 0; at < texts.size(); at++) {
        if (at && at % matrix == 0) out << '\n';
        out << std::string(1 + width - texts[at].size(), ' ') << texts[at]
            << ((at + 1) % row ? "" : "\n");
    }
    out << "[ CPU" << x.dtype() << "Type{";
    for (int64_t dim = 0; dim < x.dim(); dim++) out << (dim ? "," : "") << x.size(dim);
    return out << "} ]";
}

}  // namespace rushlight
