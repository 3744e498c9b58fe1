"""torchvision without its extension. Usage: FOLDER"""

import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision import datasets, models, transforms

FOLDER, RNG = Path(sys.argv[1]), np.random.default_rng(0)


def write_digits(count):
    """Each image has a bright band, whose height gives its label."""
    labels, images = (
        RNG.integers(0, 10, count, np.uint8),
        RNG.integers(0, 60, (count, 28, 28), np.uint8),
    )
    images[np.arange(count), 2 * labels + 4] = 255
    (raw := FOLDER / "MNIST/raw").mkdir(parents=True)
    for part in ("train", "t10k"):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, *images.shape) + images.tobytes()
        )
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, count) + labels.tobytes()
        )
    return images, labels


images, labels = write_digits(256)
prepare = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.1], [0.3])])
digits = datasets.MNIST(FOLDER, transform=prepare)
np.testing.assert_allclose(digits[5][0][0], (images[5] / 255 - 0.1) / 0.3, atol=1e-6)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10))
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(3):
    for x, y in torch.utils.data.DataLoader(digits, 32, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
assert model(torch.stack([x for x, _ in digits])).argmax(1).tolist() == labels.tolist()

pixels = RNG.integers(0, 256, (40, 50, 3), np.uint8)
(FOLDER / "photos/cat").mkdir(parents=True)
torchvision.utils.save_image(transforms.ToTensor()(pixels), FOLDER / "photos/cat/0.png")
np.testing.assert_array_equal(Image.open(FOLDER / "photos/cat/0.png"), pixels)
augment = transforms.Compose(
    [
        transforms.RandomResizedCrop(36),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.2, 0.2, 0.2, 0.1),
        transforms.RandomAffine(10, (0.1, 0.1)),
        transforms.GaussianBlur(3),
        transforms.RandAugment(),
        transforms.Resize(32),
    ]
)
photo, _ = datasets.ImageFolder(FOLDER / "photos")[0]
batch = (
    torch.stack(
        [transforms.PILToTensor()(augment(photo)), augment(transforms.PILToTensor()(photo))]
    )
    / 255
)
assert torchvision.utils.make_grid(transforms.RandomErasing(1)(batch)).shape == (3, 36, 70)

for name in ("resnet18", "mobilenet_v3_small", "shufflenet_v2_x0_5"):
    assert models.get_model(name, num_classes=4).eval()(batch).isfinite().all()
tiny = models.VisionTransformer(32, 8, 1, 2, 16, 16, num_classes=4)
tiny(batch).sum().backward()
assert tiny.heads.head.bias.grad.tolist() == [2] * 4

with pytest.raises(RuntimeError, match=r"custom C.. ops"):
    torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)
with pytest.raises(NotImplementedError, match=r"torch.ops.image.read_file"):
    torch.ops.image.read_file("0.png")
print("all holds")
