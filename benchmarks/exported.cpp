// Time the exported ResNet-18 for exported.py. Usage: exported WEIGHTS INPUTS STEPS
#include <chrono>
#include <iostream>

#include "resnet.hpp"

int main(int, char** arguments) {
    resnet::Model model(arguments[1]);
    auto stored = rushlight::load_safetensors(arguments[2]);
    if (!model.forward(stored["pixels"]).allclose(stored["expected"], 1e-4, 1e-7)) return 1;
    for (int step = std::stoi(arguments[3]); step--;) {
        auto start = std::chrono::steady_clock::now();
        model.forward(stored["pixels"]);
        std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
                  << '\n';
    }
}
