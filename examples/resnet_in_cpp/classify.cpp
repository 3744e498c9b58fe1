// Classify images with the ResNet-18 that export.py writes. That file says how to build this one.
#include <cstdio>
#include <fstream>
#include <iostream>

#include "resnet.hpp"

constexpr int kSize = 224;

rushlight::Tensor read_image(const std::string& path) {
    rushlight::Tensor pixels = rushlight::empty({kSize, kSize, 3}, rushlight::kByte);
    std::ifstream file(path, std::ios::binary);
    std::string kind;
    int width = 0, height = 0, brightest = 0;
    (file >> kind >> width >> height >> brightest).ignore();
    file.read(static_cast<char*>(pixels.data_ptr()), pixels.numel());
    if (!file || kind != "P6" || width != kSize || height != kSize || brightest != 255)
        throw std::runtime_error(path + " is not a binary PPM file of 224 x 224 without comments");
    return pixels;
}

int main(int count, char** arguments) try {
    if (count < 3) throw std::runtime_error("usage: classify WEIGHTS IMAGE...");
    resnet::Model model(arguments[1]);
    std::vector<rushlight::Tensor> images;
    for (int at = 2; at < count; at++) images.push_back(read_image(arguments[at]));
    auto [chances, labels] = model.forward(rushlight::stack(images)).max(1);
    for (int at = 2; at < count; at++)
        std::printf("%s: class %d, with probability %.4f\n", arguments[at],
                    labels[at - 2].item<int>(), chances[at - 2].item<double>());
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
