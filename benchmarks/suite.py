"""The benchmark programs, in their two groups, and the options that select and size them."""

import argparse
from pathlib import Path

HERE = Path(__file__).resolve().parent
CORE = (
    "mlp_train",
    "cnn_train",
    "lstm_train",
    "gpt_train",
    "resnet18_infer",
    "minilm_embed",
    "gpt2_generate",
    "stencil",
    "pointwise_chain",
    "tiny_ops",
)
OTHER = (
    "vit_train",
    "unet_train",
    "graph_train",
    "pinn_train",
    "critic_train",
    "mobilenet_infer",
    "llama_train",
)
GROUPS = {"core": CORE, "other": OTHER}


def programs(word: str) -> list[Path]:
    """Return the files that a group's name, a program's name or a path stands for."""
    if word in GROUPS or word in CORE + OTHER:
        return [HERE / f"{name}.py" for name in GROUPS.get(word, [word])]
    if not Path(word).is_file():
        known = ", ".join([*GROUPS, *CORE, *OTHER])
        raise argparse.ArgumentTypeError(f"no such program: {word} (known names: {known})")
    return [Path(word)]


def add_programs(parser: argparse.ArgumentParser, default: str) -> None:
    text = f"names, paths, or the groups {' and '.join(GROUPS)} (default: {default})"
    everything = [programs(group) for group in default.split()]
    parser.add_argument("programs", nargs="*", type=programs, default=everything, help=text)


def selected(args: argparse.Namespace) -> list[Path]:
    """Return each chosen file once. Results are kept by name, so names must differ."""
    paths = list(dict.fromkeys(path.resolve() for paths in args.programs for path in paths))
    names = [path.stem for path in paths]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise SystemExit(f"different programs have the same name: {', '.join(sorted(repeated))}")
    return paths


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def output_file(text: str) -> Path:
    """Refuse a bad path now, and not after minutes of measuring."""
    path = Path(text)
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"no such folder: {path.parent}")
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder")
    return path


def add_rounds(parser: argparse.ArgumentParser, default: int = 3) -> None:
    text = f"runs of each side (default: {default})"
    parser.add_argument("--rounds", type=count, default=default, help=text)
    parser.add_argument("--timeout", type=float, default=900, help="seconds allowed for one run")


def add_steps(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", type=count, help="override each program's default")
    parser.add_argument("--warmup", type=count, help="override each program's default")


def step_options(args: argparse.Namespace) -> list[str]:
    """Return the options of ``add_steps`` as a program takes them."""
    return [f"--{name}={value}" for name in ("steps", "warmup") if (value := getattr(args, name))]
