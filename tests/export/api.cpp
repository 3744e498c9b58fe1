// What C++ users rely on, beyond the ops' values. It exits with 0 if all holds.
#include <iostream>
#include <limits>
#include <thread>

#include "doubler.hpp"
#include "rushlight.hpp"

namespace rl = rushlight;
using rl::Tensor;

#define CHECK(...)      \
    if (!(__VA_ARGS__)) \
    throw std::logic_error("line " + std::to_string(__LINE__) + ": " #__VA_ARGS__)
#define THROWS(words, ...) CHECK(message_of([&] { __VA_ARGS__; }).find(words) != std::string::npos)

template <class Work>
std::string message_of(Work work) {
    try {
        work();
    } catch (const rl::Error& error) {
        return error.what();
    }
    return "";
}

template <class... Types>
void scalars_of() {
    Tensor x = rl::ones(2, rl::kLong);
    CHECK(((rl::full({2}, Types(1), rl::kLong).equal(x) &&
            (x + Types(1)).sum().template item<int>() == 4 &&
            (Types(1) * x == Types(1)).all().template item<bool>() &&
            x[0].item<Types>() == Types(1)) &&
           ...));
}

void scalars() {
    scalars_of<bool, char, signed char, unsigned char, short, unsigned short, int, unsigned, long,
               unsigned long, long long, unsigned long long, float, double, long double>();
    int64_t most = std::numeric_limits<int64_t>::max();
    CHECK(rl::full({}, most).item<long long>() == most &&
          rl::arange(most - 2, most)[1].item<int64_t>() == most - 1);
    THROWS("does not fit", rl::full({1}, std::numeric_limits<unsigned long long>::max()));
    THROWS("overflow", rl::full({1}, 300, rl::kChar));
    THROWS("overflow", rl::tensor(300).item<int8_t>());
    THROWS("not one number", rl::ones(2).item<float>());
}

void factories() {
    CHECK(rl::tensor({1, 2}).dtype() == rl::kLong && rl::tensor({true}).dtype() == rl::kBool);
    CHECK(rl::tensor({{1.0, 2.0}, {3, 4}}).equal(rl::arange(1.0, 5.0).view({2, 2})));
    CHECK(rl::tensor(std::vector<float>{0.5f}).sizes() == std::vector<int64_t>{1});
    CHECK(rl::zeros({2, 3}, rl::TensorOptions().dtype(rl::kHalf).device(rl::kCPU)).element_size() ==
          2);
    CHECK(rl::ones(1, rl::dtype(rl::kBFloat16)).data_ptr<rl::BFloat16>()->bits == 0x3F80);
    THROWS("different lengths", rl::tensor({{1, 2}, {3, 4, 5}}));
    THROWS("negative size", rl::zeros({-1}));
    THROWS("overflow", rl::zeros({1LL << 40, 1LL << 40}));
    THROWS("CUDA", rl::zeros({1}, rl::kCUDA));
    THROWS("CUDA", rl::ones(1).cuda());
    THROWS("autograd", rl::TensorOptions().requires_grad(true));
    THROWS("holds Float, not Int", rl::ones(1).data_ptr<int32_t>());
    THROWS("undefined", Tensor().sum());
}

void sharing() {
    int32_t numbers[] = {0, 1, 2, 3, 4, 5};
    Tensor x = rl::from_blob(numbers, {2, 3}, rl::kInt), own = x.clone(), column = own.t()[2];
    x.t()[1] = 9;
    x[0] += x[1];
    x.view(-1).slice(0, 1).copy_(x.view(-1).slice(0, 0, -1));
    CHECK(x.equal(rl::tensor({{3, 3, 18}, {7, 3, 9}})) && numbers[5] == 9);
    own = Tensor();
    CHECK(column.equal(rl::tensor({2, 5})) && !column.is_contiguous());
    THROWS("cannot be written", x += 0.5);
    THROWS("expanded", x[0].expand({2, 3}).zero_());
}

void bools_and_printing() {
    Tensor mask = rl::tensor({true, false});
    CHECK(rl::allclose(mask, mask) && rl::equal(mask, mask) && !mask.allclose(~mask) &&
          !mask.equal(~mask));
    std::ostringstream text;
    text << rl::tensor({{1.5, -20.0}, {3, 4}}) << mask;
    CHECK(text.str() == " 1.5 -20\n   3   4\n[ CPUFloatType{2,2} ] 1\n 0\n[ CPUBoolType{2} ]");
}

void threads(const std::string& weights) {
    doubler::Model model(weights);
    Tensor x = rl::arange(1 << 18, rl::kFloat);
    for (int count : {1, 3}) {
        rl::set_num_threads(count);
        std::vector<Tensor> results(4);
        std::vector<std::thread> callers;
        for (int at = 0; at < 4; at++)
            callers.emplace_back([&, at] { results[at] = model.forward(x + at); });
        for (int at = 0; at < 4; at++) {
            callers[at].join();
            CHECK(results[at].equal((x + at) * 2));
        }
    }
}

int main(int, char** arguments) {
    scalars();
    factories();
    sharing();
    bools_and_printing();
    threads(arguments[1]);
    std::cout << "all holds";
}
