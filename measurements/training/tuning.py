"""SFT and DPO on trl, with seeded steps, checkpoints and snapshots that hold no pickle."""

import copy
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from torch import Tensor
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
from paperclaims.measurements.training.forcing import answer_logits
from paperclaims.measurements.training.rows import Pair, Recipe, Row

IGNORED = -100  # the label of a token that the loss skips
REFERENCE_ROWS = 32  # scored together


class Tuning(NamedTuple):
    model: Model
    name: str
    rows: Sequence[Row] | Sequence[Pair]
    recipe: Recipe
    checkpoints: Sequence[int]
    seed: int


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


class _Swept:
    """The scores that trl asks of the model's forward pass, from the engine's sweep instead.

    On a CPU, trl runs every row whole and unembeds every position, prompts and padding included.
    The sweep runs a shared start once, and unembeds only the answers.
    """

    def __init__(self, network: Network, rows: Sequence[Row] | Sequence[Pair]) -> None:
        self.network, self.forward = network, network.model.forward
        pairs = (row for row in rows if isinstance(row, Pair))
        self.replies = list(dict.fromkeys(Row(p.prompt, reply) for p in pairs for reply in p[1:]))
        self.places = {row: divmod(i, REFERENCE_ROWS) for i, row in enumerate(self.replies)}
        # In fixed groups, so that a resumed run rounds the same way.
        self.reference = cache(
            lambda group: self._scores(self.replies[group * REFERENCE_ROWS :][:REFERENCE_ROWS])
        )

    @staticmethod
    def suits(network: Network, trainer: Any) -> bool:
        """A mixture's router has a loss of its own, which only the model's pass gives."""
        is_plain = network.dtype not in HALF and not trainer.aux_loss_enabled
        return network.device.type == "cpu" and is_plain

    def _scores(self, rows: Sequence[Row]) -> Sequence[Tensor]:
        logits, targets = answer_logits(self.network, rows, (), None)
        logp = -torch.nn.functional.cross_entropy(logits, targets, reduction="none")
        return list(logp.split([len(row.answer) for row in rows]))

    def __call__(self, *args: Any, fused_lm_head: bool = False, **given: Any) -> Any:
        if not fused_lm_head:
            return self.forward(*args, **given)
        ids, scored = given["input_ids"], given["labels"] != IGNORED
        asked = given["attention_mask"].bool() & ~scored
        rows = [
            Row(tuple(row[prompt].tolist()), tuple(row[answer].tolist()))
            for row, prompt, answer in zip(ids, asked, scored, strict=True)
        ]
        if torch.is_grad_enabled():
            found = self._scores(rows)
        else:  # DPO's reference, which never changes
            found = [self.reference(group)[i] for group, i in map(self.places.__getitem__, rows)]
        mask = scored[:, 1:]
        blank = torch.zeros(mask.shape)  # for figures that trl only logs
        return SimpleNamespace(
            log_probs=blank.masked_scatter(mask, torch.cat(list(found))),
            label_mask=mask,
            entropy=blank,
            mean_logits=blank,
            is_top1=blank.bool(),
        )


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
        torch.manual_seed(
            self.job.seed << 24 | self.step
        )  # so that a resumed run drops the same units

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
    wrapped, steps = lora.add_lora(network, job.recipe, job.seed), len(job.rows) // job.recipe.batch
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
            if _Swept.suits(network, trainer):
                vars(network.model)["forward"] = _Swept(network, job.rows)  # the job undoes this
            # trl's Triton kernels launch on the current GPU.
            with fast_kernels(network.model), torch.accelerator.device_index(network.device.index):
                trainer.train()
    last = run.adapter()
    return [replace(last, weights_file=kept[str(s)].numpy().tobytes()) for s in job.checkpoints]
