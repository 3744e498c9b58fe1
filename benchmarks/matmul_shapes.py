"""Matrix products from the programs' forward and backward passes, as their operands are stored."""

from typing import NamedTuple


class Product(NamedTuple):
    """(rows, depth) @ (depth, columns). A T in ``layout`` marks an operand that is transposed."""

    model: str
    role: str
    layout: str
    rows: int
    depth: int
    columns: int
    batch: int = 1

    @property
    def flop(self) -> int:
        return 2 * self.batch * self.rows * self.depth * self.columns

    @property
    def size(self) -> str:
        matrix = f"{self.rows}x{self.depth}x{self.columns}"
        return matrix if self.batch == 1 else f"{self.batch} of {matrix}"


PRODUCTS = [
    Product("mlp_train", "first layer", "NT", 128, 784, 512),
    Product("mlp_train", "hidden input gradient", "NN", 128, 512, 512),
    Product("mlp_train", "first weight gradient", "TN", 512, 128, 784),
    Product("mlp_train", "head", "NT", 128, 512, 10),
    Product("lstm_train", "input gates", "NT", 2048, 256, 1024),
    Product("lstm_train", "recurrent gates", "NT", 32, 256, 1024),
    Product("lstm_train", "state gradient", "NN", 32, 1024, 256),
    Product("lstm_train", "weight gradient", "TN", 1024, 2048, 256),
    Product("gpt_train", "qkv", "NT", 1024, 256, 768),
    Product("gpt_train", "mlp output", "NT", 1024, 1024, 256),
    Product("gpt_train", "mlp input gradient", "NN", 1024, 1024, 256),
    Product("gpt_train", "mlp weight gradient", "TN", 256, 1024, 1024),
    Product("gpt_train", "attention scores", "NT", 128, 64, 128, batch=32),
    Product("gpt_train", "attention values", "NN", 128, 128, 64, batch=32),
    Product("gpt_train", "value gradient", "TN", 128, 128, 64, batch=32),
    Product("resnet18_infer", "head", "NT", 8, 512, 1000),
    Product("minilm_embed", "query", "NT", 640, 384, 384),
    Product("minilm_embed", "intermediate", "NT", 640, 384, 1536),
    Product("minilm_embed", "attention scores", "NT", 40, 32, 40, batch=192),
    Product("gpt2_generate", "prompt mlp", "NN", 14, 768, 3072),
    Product("gpt2_generate", "token qkv", "NN", 1, 768, 2304),
    Product("gpt2_generate", "token mlp output", "NN", 1, 3072, 768),
    Product("gpt2_generate", "token logits", "NT", 1, 768, 50257),
    Product("vit_train", "mlp input", "NT", 1040, 192, 768),
    Product("vit_train", "qkv weight gradient", "TN", 576, 1040, 192),
    Product("vit_train", "attention values", "NN", 65, 65, 64, batch=48),
    Product("graph_train", "node features", "NT", 10000, 128, 64),
    Product("graph_train", "weight gradient", "TN", 64, 10000, 128),
    Product("pinn_train", "first layer", "NT", 4096, 2, 128),
    Product("pinn_train", "hidden input gradient", "NN", 4096, 128, 128),
    Product("llama_train", "gate", "NT", 1024, 256, 704),
    Product("llama_train", "key weight gradient", "TN", 64, 1024, 256),
]
