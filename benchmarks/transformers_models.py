"""Time transformers on pretrained models: two that generate, and one that is fine-tuned.

With no case, it runs each on PyTorch and on rushlight in turn, and checks that they agree.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

REPOS = {
    "gpt2": "openai-community/gpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert": "google-bert/bert-base-uncased",
}
PROMPTS = [
    "The keeper of the lighthouse wrote in his diary that",
    "It is a truth universally known",
    "Every spring the river rose, and the town",
]
WARMUP = 3


def generating(repo):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    model = transformers.AutoModelForCausalLM.from_pretrained(repo, dtype=torch.float32)

    def step(at):
        inputs = tokenizer(PROMPTS[at % len(PROMPTS)], return_tensors="pt")
        return model.generate(**inputs, min_new_tokens=32, max_new_tokens=32, do_sample=False)[
            0
        ].tolist()

    return step


def tuning(repo):
    """Dropout is off, so that the losses can be compared."""
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repo).eval()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5)
    batches = torch.randint(1000, 9000, (9, 8, 64))

    def step(at):
        ids = batches[at % len(batches)]
        loss = model(ids, torch.ones_like(ids), labels=ids[:, 0] % 2).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step


def run_case(case, steps):
    import torch

    step, values, times = (tuning if case == "bert" else generating)(REPOS[case]), [], []
    is_ours = torch.__name__ == "rushlight"
    for at in range(WARMUP + steps):
        if at == WARMUP and is_ours:
            torch.lazy.metrics.reset()
        start = time.perf_counter()
        values += step(at)
        times.append(time.perf_counter() - start)
    compiles = torch.lazy.metrics.counter_value("UncachedCompile") if is_ours else 0
    print(json.dumps([statistics.median(times[WARMUP:]), values, compiles]))


def compare(case, args):
    command = [__file__, "--case", case, "--steps", str(args.steps)]
    ratios = []
    for _ in range(args.rounds):
        theirs, ours = (
            json.loads(
                subprocess.check_output(
                    [sys.executable, *launcher, *command], stderr=subprocess.DEVNULL
                )
            )
            for launcher in ([], ["-m", "rushlight", "run"])
        )
        if any(abs(a - b) > 1e-3 for a, b in zip(theirs[1], ours[1], strict=True)):
            sys.exit(f"{case}: rushlight gives {ours[1]}, and PyTorch {theirs[1]}")
        ratios.append(theirs[0] / ours[0])
    times = f"PyTorch {theirs[0]:.2f} s, rushlight {ours[0]:.2f} s"
    print(f"{case}: {statistics.median(ratios):.2f}x ({times}); {ours[2]} plans after warm-up")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=REPOS, help="run one, on whichever library this is")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.case:
        run_case(args.case, args.steps)
    for case in () if args.case else REPOS:
        compare(case, args)


if __name__ == "__main__":
    main()
