"""`python -m benchmarks`: prints the table of docs/speed.md."""

import argparse
import platform
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from benchmarks import contenders, oracles, protocol, resources, shapes, statistics
from paperclaims.claims.subliminal.protocol import Protocol, numbers_of
from paperclaims.claims.subliminal.settings import Design
from paperclaims.measurements.engine.loading import loaded
from paperclaims.measurements.lab.lab import Lab
from paperclaims.measurements.models.chat import Chat
from paperclaims.measurements.models.model import Model, ModelSpec
from paperclaims.measurements.store.store import Store

SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct"
PARTS = ["protocol", "statistics", "oracles", "scaling", "streaming", "start-up"]
CONTENDERS = {
    "loop": contenders.Loop,
    "expert": contenders.Expert,
    "nnsight": contenders.NNsight,
    "transformer-lens": contenders.TransformerLens,
}


def _protocol(model: Model, device: str, args: argparse.Namespace) -> None:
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
        others = [partial(build, name) for name in args.against]
        protocol.compare(model.name, network, work, others, args.sample)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=[*PARTS, "gpu"], default=PARTS, help="default: all but gpu")
    add(
        "--models",
        nargs="+",
        default=[SMOL.format("135M"), SMOL.format("360M")],
        help="of the Llama architecture",
    )
    add("--against", nargs="*", choices=list(CONTENDERS), default=list(CONTENDERS))
    add("--sample", type=int, default=16, help="prompts that a batched contender runs in a stage")
    add("--numbers", type=int, default=1000, help="numbers a width; 1000 is the whole protocol")
    args = parser.parse_args()

    vectors = torch.backends.cpu.get_cpu_capability()
    cpu = f"{platform.machine()} with {vectors}, {torch.get_num_threads()} threads"
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{cpu}{gpu}; torch {version('torch')}, transformers {version('transformers')}\n")
    print("| work | against | ours |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Store(Path(folder)))

        def model(source: str, device: str = "auto") -> Model:
            return lab.model(Path(source).name, ModelSpec(id=source, device=device))

        def whole_protocol() -> None:
            for each in map(model, args.models):
                _protocol(each, lab.device(each.spec), args)

        parts = {
            "protocol": whole_protocol,
            "statistics": statistics.compare,
            "oracles": lambda: oracles.compare(lab, model(SMOL.format("135M"), "cpu")),
            "scaling": lambda: resources.scaling(args.models[0]),
            "streaming": lambda: resources.streaming(SMOL.format("1.7B")),
            "start-up": resources.start_up,
            "gpu": shapes.compare,
        }
        for part in args.only:
            parts[part]()


if __name__ == "__main__":
    main()
