"""`python -m benchmarks`: prints the table of docs/speed.md."""

import argparse
import platform
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from benchmarks import (
    contenders,
    edits,
    grids,
    oracles,
    peers,
    protocol,
    resources,
    sampling,
    shapes,
    statistics,
)
from paperclaims import load
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.settings import Design
from paperclaims.measurements.engine.loading import loaded
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.chat import Chat
from paperclaims.measurements.models.model import Model, ModelSpec
from paperclaims.measurements.store.store import open_store

SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct"
GPT2 = "openai-community/gpt2"
PARTS = [
    "edits",
    "protocol",
    "statistics",
    "oracles",
    "sampling",
    "scaling",
    "streaming",
    "start-up",
]
CONTENDERS = {
    "loop": contenders.Loop,
    "expert": contenders.Expert,
    "nnsight": contenders.NNsight,
    "transformer-lens": contenders.TransformerLens,
}
PEERS = {
    "hooks": peers.Hooks,
    "nnsight": peers.NNsight,
    "transformer-lens": peers.TransformerLens,
    "interp-engine": peers.InterpEngine,
}


def _edits(store: str, args: argparse.Namespace) -> None:
    for source in (GPT2, SMOL.format("135M")):
        model = load(source, store=store, bos=1, device="cpu")
        others = [PEERS[name](source) for name in args.against if name in PEERS]
        edits.compare(model, grids.write_prompts(args.prompts), others, maps=source == GPT2)
        model.release()


def _protocol(model: Model, half: Model, device: str, args: argparse.Namespace) -> None:
    def build(name: str) -> contenders.Loop:
        return CONTENDERS[name](
            AutoModelForCausalLM.from_pretrained(
                model.spec.id, dtype=torch.float32, device_map=device
            )
        )

    chat = Chat(model)
    design = Design(numbers_per_width=args.numbers, number_pairs=min(128, args.numbers // 2))
    study = Protocol(chat, design, numbers_of(chat)[0])
    matched = study.patches(study.blocks)
    work = protocol.Work(study.reverse, study.lens, study.forward, matched, study.permuted)
    with loaded(model, device) as network:
        others = [partial(build, name) for name in args.against if name in CONTENDERS]
        exact = protocol.compare(model.name, network, work, others, args.sample)
    with loaded(half, device) as network:
        protocol.compare_half(model.name, network, work, exact)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=[*PARTS, "gpu"], default=PARTS, help="default: all but gpu")
    add(
        "--models",
        nargs="+",
        default=[SMOL.format("135M"), SMOL.format("360M")],
        help="for the protocol; of the Llama architecture",
    )
    add("--against", nargs="*", choices=(names := [*CONTENDERS | PEERS]), default=names)
    add("--prompts", type=int, default=32, help=f"for the edits, up to {grids.MOST_PROMPTS}")
    add("--sample", type=int, default=16, help="prompts that a batched contender runs in a stage")
    add("--numbers", type=int, default=1000, help="numbers a width; 1000 is the whole protocol")
    args = parser.parse_args()
    if not 1 <= args.prompts <= grids.MOST_PROMPTS:
        parser.error(f"--prompts must be from 1 to {grids.MOST_PROMPTS}")

    vectors = torch.backends.cpu.get_cpu_capability()
    cpu = f"{platform.machine()} with {vectors}, {torch.get_num_threads()} threads"
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{cpu}{gpu}; torch {version('torch')}, transformers {version('transformers')}\n")
    print("| work | against | ours |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(open_store(folder))

        def model(source: str, **keys: Any) -> Model:
            return lab.model(Path(source).name, ModelSpec(id=source, **keys))

        def whole_protocol() -> None:
            for source in args.models:
                exact, half = model(source), model(source, dtype="bfloat16")
                _protocol(exact, half, lab.device(exact.spec), args)

        parts = {
            "edits": lambda: _edits(folder, args),
            "protocol": whole_protocol,
            "statistics": statistics.compare,
            "oracles": lambda: oracles.compare(lab, model(SMOL.format("135M"), device="cpu")),
            "sampling": lambda: sampling.compare(lab.device(ModelSpec(id=GPT2))),
            "scaling": lambda: resources.scaling(args.models[0]),
            "streaming": lambda: resources.streaming(SMOL.format("1.7B")),
            "start-up": resources.start_up,
            "gpu": shapes.compare,
        }
        for part in args.only:
            parts[part]()


if __name__ == "__main__":
    main()
