// The main function of `cpp_builds.evaluate`. It prints each case's tensors, or what it throws.
#include <iostream>

#include "rushlight.hpp"

namespace rl = rushlight;
namespace F = rl::nn::functional;
using Tensors = std::vector<rl::Tensor>;
using Case = Tensors (*)(const Tensors&);
extern const std::vector<Case> cases;

inline Tensors listed(Tensors many) { return many; }
inline Tensors listed(rl::Tensor one) { return {one}; }
inline Tensors listed(bool verdict) { return {rl::tensor(verdict)}; }

template <class... Each>
Tensors listed(std::tuple<Each...> several) {
    return std::apply([](auto... each) { return Tensors{each...}; }, several);
}

#define CASE(...) []([[maybe_unused]] const Tensors& in) { return listed(__VA_ARGS__); }

void print(const rl::Tensor& x) {
    auto bytes = static_cast<const unsigned char*>(x.data_ptr());
    std::string text(2 * x.numel() * x.element_size(), '0');
    char* digits = text.data();
    for (size_t at = 0; at < text.size(); at++)
        digits[at] = "0123456789abcdef"[bytes[at / 2] >> (at % 2 ? 0 : 4) & 15];
    std::cout << text << ' ' << static_cast<int>(x.dtype());
    for (int64_t size : x.sizes()) std::cout << ' ' << size;
    std::cout << '\n';
}

int main(int, char** arguments) {
    auto stored = rl::load_safetensors(arguments[1]);
    std::ifstream file(arguments[2]);
    for (size_t number, count; file >> number >> count;) {
        Tensors inputs;
        for (std::string key; count--;) {
            size_t rank;
            file >> key >> rank;
            std::vector<int64_t> sizes(rank), strides(rank);
            for (int64_t& each : sizes) file >> each;
            for (int64_t& each : strides) file >> each;
            inputs.push_back(
                rl::from_blob(stored[key].data_ptr(), sizes, strides, stored[key].dtype()));
        }
        try {
            Tensors results = cases[number](inputs);
            std::cout << results.size() << '\n';
            for (const rl::Tensor& each : results) print(each.contiguous());
        } catch (const rl::Error& error) {
            std::cout << error.what() << '\n';
        }
    }
}
