"""Export pretrained ResNet-18 for C++, and print Python's answers for any images.

rushlight run examples/resnet_in_cpp/export.py build cat.ppm
g++ -std=c++17 -O2 -I build examples/resnet_in_cpp/classify.cpp build/*.o -pthread -o classify
./classify build/resnet.safetensors cat.ppm

Images are binary PPM files of 224 x 224 pixels, as from
``magick cat.jpg -resize 224x224^ -gravity center -extent 224x224 -strip cat.ppm``.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.numpy import load_file
from torch import nn

SIZE = 224


def conv(inputs, outputs, kernel, stride=1):
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


class Block(nn.Module):
    """Attribute names here and below are the checkpoint's."""

    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        shrink = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shrink)

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class Classifier(nn.Module):
    """Takes bytes as (batch, height, width, colour), and gives each class's probability."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = conv(3, 64, 7, stride=2), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(inputs, outputs), Block(outputs, outputs))
            for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, pixels):
        mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        x = ((pixels / 255 - mean) / spread).permute(0, 3, 1, 2)
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3))).softmax(1)


def load_model(weights=None):
    if weights is None:
        from huggingface_hub import hf_hub_download

        weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model = Classifier()
    model.load_state_dict({name: torch.tensor(x) for name, x in load_file(weights).items()})
    return model.eval()


def export(model, folder, cpu="native"):
    example = torch.zeros(8, SIZE, SIZE, 3, dtype=torch.uint8)
    shapes = [{0: torch.export.Dim("batch", max=256)}]
    torch.export.to_cpp(model, [example], folder, "resnet", dynamic_shapes=shapes, cpu=cpu)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="where to write the C++ files")
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--weights", help="a safetensors file, in place of the download")
    parser.add_argument("--cpu", default="native", help="x86-64-v3, say, for any with AVX2")
    args = parser.parse_args()
    model = load_model(args.weights)
    export(model, args.folder, args.cpu)
    for path in args.images:
        contents, count = path.read_bytes(), SIZE * SIZE * 3
        if contents[:-count].split() != f"P6 {SIZE} {SIZE} 255".encode().split():
            parser.error(f"{path} is not a binary PPM file of {SIZE} x {SIZE} without comments")
        pixels = torch.frombuffer(bytearray(contents[-count:]), dtype=torch.uint8)
        with torch.no_grad():
            chance, label = model(pixels.view(1, SIZE, SIZE, 3)).max(1)
        print(f"{path}: class {label.item()}, with probability {chance.item():.4f}")


if __name__ == "__main__":
    main()
