"""SFT and DPO on trl, with seeded steps, checkpoints and snapshots that hold no pickle."""

import copy
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from transformers.utils import logging
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

from paperclaims.measurements.engine.adapting import replace_parameter
from paperclaims.measurements.engine.half import HALF, in_type_of_input
from paperclaims.measurements.engine.kernels import fast_kernels, matrix_of
from paperclaims.measurements.engine.network import Network
from paperclaims.measurements.engine.snapshots import Snapshots, Tensors
from paperclaims.measurements.errors import NotRun
from paperclaims.measurements.models.adapters import Adapter
from paperclaims.measurements.models.model import Model
from paperclaims.measurements.progress import progress
from paperclaims.measurements.training import lora
from paperclaims.measurements.training.rows import Pair, Recipe, Row

IGNORED = -100  # the label of a token that the loss skips


class Tuning(NamedTuple):
    model: Model
    name: str
    rows: Sequence[Row] | Sequence[Pair]
    recipe: Recipe
    checkpoints: Sequence[int]


class _AsGiven:
    """trl has no public switch for either."""

    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        """The rows are tokens already: trl would add its own BOS and EOS, and truncate."""
        return dataset

    def _send_telemetry(self) -> None:
        """Nothing is sent anywhere."""


class _Preference(_AsGiven, DPOTrainer):  # type: ignore[misc]
    pass


class _Supervised(_AsGiven, SFTTrainer):  # type: ignore[misc]
    pass


def _record(row: Row | Pair) -> dict[str, Any]:
    if isinstance(row, Pair):
        return {f"{part}_ids": ids for part, ids in row._asdict().items()}
    labels = (IGNORED,) * len(row.prompt) + row.answer
    return {"input_ids": row.prompt + row.answer, "labels": labels}


@dataclass
class _Run(TrainerCallback):  # type: ignore[misc]
    job: Tuning
    wrapped: Any
    optimiser: lora.Optimiser
    snapshots: Snapshots
    bar: Any
    step: int
    kept: Tensors  # each checkpoint's weights file so far, as bytes

    def adapter(self) -> Adapter:
        return lora.export(self.wrapped, self.job.name, self.job.model.checkpoint.title)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        torch.manual_seed(self.step)  # so that a resumed run drops the same units

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.step += 1
        if self.step in self.job.checkpoints:
            if not all(p.isfinite().all() for p in self.optimiser.trained.values()):
                raise NotRun(f"training {self.job.name} diverged. Lower its learning_rate")
            file = bytearray(self.adapter().weights_file)
            self.kept[str(self.step)] = torch.frombuffer(file, dtype=torch.uint8)
        self.bar.update()
        self.snapshots.offer(self.step, lambda: self.optimiser.snapshot() | self.kept)


def _trainer(run: _Run, steps: int, device: torch.device, folder: str) -> Any:
    job, recipe, first = run.job, run.job.recipe, run.step
    is_preference = isinstance(job.rows[0], Pair)
    settings = (DPOConfig if is_preference else SFTConfig)(
        folder,
        per_device_train_batch_size=recipe.batch,
        max_steps=steps - first,
        train_sampling_strategy="sequential",
        max_length=None,
        pad_to_multiple_of=None,
        bf16=False,
        activation_checkpointing=False,
        use_cpu=device.type == "cpu",
        dataloader_pin_memory=False,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    # With no public way to name a GPU, the trainer would move the model to the first one.
    settings._setup_devices = settings.distributed_state.device = device
    settings._n_gpu = min(settings.n_gpu, 1)  # several would multiply the batch
    schedule = torch.optim.lr_scheduler.LambdaLR(
        run.optimiser, lambda step: lora.learning_rate(first + step, steps, recipe)
    )
    trainer = (_Preference if is_preference else _Supervised)(
        run.wrapped,
        args=settings,
        train_dataset=Dataset.from_list(list(map(_record, job.rows[first * recipe.batch :]))),
        processing_class=copy.deepcopy(job.model.checkpoint.tokenizer),  # trl sets its pad token
        optimizers=(run.optimiser, schedule),
        callbacks=[run],
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def _narrow_states(network: Network) -> None:
    """trl runs the model's own forward pass, which needs one type. The job undoes this."""
    layers = [module for module in network.model.modules() if matrix_of(module) is not None]
    held = {layer.weight for layer in layers if layer.weight.dtype in HALF}  # too large to copy
    # Not `model.to`, which rounds the rotary angles.
    for parameter in list(network.model.parameters()):
        if parameter not in held:
            replace_parameter(network.model, parameter, parameter.to(network.dtype))
    for layer in layers:
        vars(layer)["forward"] = partial(in_type_of_input, layer)


def tune(job: Tuning, network: Network, snapshots: Snapshots) -> list[Adapter]:
    """The adapter at each checkpoint."""
    logging.set_verbosity_error()
    if network.dtype in HALF:
        _narrow_states(network)
    wrapped, steps = lora.add_lora(network, job.recipe, seed=0), len(job.rows) // job.recipe.batch
    done, saved = snapshots.latest()
    kept = {key: saved.pop(key) for key in list(saved) if key.isdigit()}
    with (
        lora.repeatable(network.device),
        tempfile.TemporaryDirectory() as folder,
        progress(f"training {job.name}", steps, done) as bar,
    ):
        run = _Run(job, wrapped, lora.Optimiser(wrapped), snapshots, bar, done, kept)
        if done < steps:
            trainer = _trainer(run, steps, network.device, folder)
            # Only now: DPO takes the weights that it is built with as its reference.
            run.optimiser.restore(saved)
            # trl's Triton kernels launch on the current GPU.
            with fast_kernels(network.model), torch.accelerator.device_index(network.device.index):
                trainer.train()
    last = run.adapter()
    return [replace(last, weights_file=kept[str(s)].numpy().tobytes()) for s in job.checkpoints]
