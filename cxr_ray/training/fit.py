"""The training loop for one fold. It takes arrays and needs no Ray, DVC or pydantic."""

import io
import math
import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cxr_ray.errors import CxrError
from cxr_ray.models.architectures import Classifier
from cxr_ray.scoring.auc import mean_auc
from cxr_ray.training.hardware import uses_bfloat16
from cxr_ray.training.optimizers import OPTIMIZERS, SCHEDULES
from cxr_ray.training.rows import Indices, Rows
from cxr_ray.training.team import Team

if TYPE_CHECKING:
    from cxr_ray.config.networks import Network

Epoch = dict[str, float]


class Diverged(CxrError):
    """The loss is no longer a number."""


class Fold(NamedTuple):
    """Positions in `Rows`."""

    number: int
    train: Indices  # by film and variant; variant 0 is the original
    val: Indices

    def training_rows(self, settings: "Network", epoch: int) -> Indices:
        """One epoch's rows, in its order."""
        films, variants = self.train.shape
        if epoch >= settings.epochs - settings.plain_epochs:
            rows = self.train[:, 0]
        else:
            count = self._rows_per_film(settings)
            turns = np.arange(films)[:, None] + self.number + epoch * count + np.arange(count)
            rows = np.take_along_axis(self.train, turns % variants, axis=1).ravel()
        return np.random.default_rng([settings.seed, self.number, epoch]).permutation(rows)

    def images_seen(self, settings: "Network", epochs: int) -> int:
        augmented = min(epochs, settings.epochs - settings.plain_epochs)
        return len(self.train) * (augmented * self._rows_per_film(settings) + epochs - augmented)

    def _rows_per_film(self, settings: "Network") -> int:
        variants: int = self.train.shape[1]
        return min(settings.rows_per_film or variants, variants)


class File(Protocol):
    def exists(self) -> bool: ...
    def read_bytes(self) -> bytes: ...
    def write_bytes(self, content: bytes, /) -> object: ...


def kept_epoch(history: Sequence[Epoch], patience: int | None) -> Epoch:
    """The epoch whose weights a run with this history ends up with."""
    return min(history, key=lambda epoch: epoch["val_loss"]) if patience else history[-1]


def save_state(state: dict[str, Any], file: File) -> None:
    content = io.BytesIO()
    torch.save(state, content)
    file.write_bytes(content.getvalue())


def load_state(file: File, device: torch.device) -> Any:
    return torch.load(io.BytesIO(file.read_bytes()), device, weights_only=True)


class Fit:
    """Trains `model` in place. With a `checkpoint`, it goes on from the step last saved there."""

    def __init__(
        self,
        model: Classifier,
        settings: "Network",
        rows: Rows,
        fold: Fold,
        checkpoint: File | None = None,
        team: Team | None = None,
    ) -> None:
        self.settings, self.rows, self.fold, self.checkpoint = settings, rows, fold, checkpoint
        self.team = team or Team(rows.device)
        self.seen = 0  # images so far
        self._seed()
        model.initialise()
        self.model = model.to(rows.device)
        self.weights: list[Tensor] = list(model.trained.parameters())
        self.optimizer = OPTIMIZERS[settings.optimizer](self.weights, lr=settings.learning_rate)
        self.bfloat16 = uses_bfloat16(settings.precision, rows.device)
        self.class_weights = None
        if settings.class_weights:
            sizes = np.bincount(rows.labels[fold.train[:, 0]])
            balanced = sizes.mean() / sizes
            self.class_weights = torch.tensor(balanced, dtype=torch.float32, device=rows.device)

        self.history: list[Epoch] = []
        self.sums = torch.zeros(2, device=rows.device)  # this epoch's loss and right answers
        self.best: dict[str, Tensor] = {}
        self.next_save = time.monotonic() + 2
        if checkpoint and checkpoint.exists():
            state = load_state(checkpoint, rows.device)
            model.trained.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
            self.seen, self.history, self.sums, self.best = state["progress"]

    @property
    def done(self) -> float:
        return self.seen / self.fold.images_seen(self.settings, self.settings.epochs)

    def epochs(self, on_step: Callable[[], None] = lambda: None) -> Iterator[Epoch]:
        """Yields every epoch's figures, from the first, and leaves the kept weights in place."""
        yield from list(self.history)
        patience = self.settings.patience
        while len(self.history) < self.settings.epochs:
            epoch = len(self.history)
            stale = epoch - kept_epoch(self.history, patience)["epoch"] if epoch else 0
            if patience and stale >= patience:
                break
            order = self.fold.training_rows(self.settings, epoch)
            left = order[self.seen - self.fold.images_seen(self.settings, epoch) :]
            # A last row on its own joins the batch before it: batch norm cannot learn from one.
            cuts = range(self.settings.batch_size, len(left) - 1, self.settings.batch_size)
            self.model.train()
            for batch in np.split(left, cuts) if len(left) else []:
                self._learn(batch)
                on_step()
                self._save_when_due()
            self._close_epoch(len(order))
            yield self.history[-1]
        if self.best:
            self.model.trained.load_state_dict(self.best)

    @torch.no_grad()
    def logits(self, indices: Indices) -> Tensor:
        self.model.eval()
        size, team = self.settings.batch_size, self.team
        logits = torch.zeros(len(indices), self.model.class_count, device=self.rows.device)
        for start in range(team.rank * size, len(indices), team.size * size):
            logits[start:][:size] = self.model(self.rows.batch(indices[start:][:size])[0])
        team.add_up([logits])
        return logits.cpu()

    def save(self) -> None:
        if self.checkpoint and self.team.leads:
            state = {
                "model": self.model.trained.state_dict(),
                "optimizer": self.optimizer.state_dict(),
                "progress": (self.seen, self.history, self.sums, self.best),
            }
            save_state(state, self.checkpoint)

    def _seed(self, rank: int = 0) -> None:
        """Every step has its own seed, so a resumed run draws what an unbroken one would."""
        seed = (hash((self.settings.seed, self.fold.number, self.seen)) + rank) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.rows.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _rate(self) -> float:
        settings = self.settings
        start, end = 0, self.fold.images_seen(settings, settings.epochs - settings.plain_epochs)
        if self.seen >= end:
            start, end = end, self.fold.images_seen(settings, settings.epochs)
        done = (self.seen - start) / (end - start)
        return settings.learning_rate * SCHEDULES[settings.schedule](done)

    def _learn(self, batch: Indices) -> None:
        rate = self._rate()
        self.optimizer.param_groups[0]["lr"] = rate
        self.seen += len(batch)
        self._seed(self.team.rank)
        self.optimizer.zero_grad()
        sums = self._differentiate(batch[self.team.rank :: self.team.size], len(batch))
        with torch.no_grad():
            if self.team.size > 1:
                for weight in self.weights:  # none, if the batch had fewer rows than workers
                    weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                self.team.add_up([sums, *(w.grad for w in self.weights if w.grad is not None)])
            if self.settings.weight_decay:
                torch._foreach_mul_(self.weights, 1 - rate * self.settings.weight_decay)
            self.sums += sums
        self.optimizer.step()

    def _differentiate(self, share: Indices, batch_size: int) -> Tensor:
        """This worker's part of the batch's gradient, loss and right answers."""
        if not len(share):
            return torch.zeros_like(self.sums)
        inputs, labels = self.rows.batch(share)
        with torch.autocast(self.rows.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits = self.model(inputs).float()
        loss = functional.cross_entropy(logits, labels, self.class_weights, reduction="sum")
        (loss / batch_size + (self.model.penalty() if self.team.leads else 0)).backward()
        return torch.stack([loss.detach(), (logits.argmax(1) == labels).sum()])

    def _close_epoch(self, row_count: int) -> None:
        # Batch norm's running statistics are each worker's own until here.
        statistics = [own for own in self.model.trained.buffers() if own.is_floating_point()]
        self.team.add_up([own.div_(self.team.size) for own in statistics])
        val = self.fold.val
        logits, labels = self.logits(val), torch.from_numpy(self.rows.labels[val])
        weights = None if self.class_weights is None else self.class_weights.cpu()
        loss, accuracy = (self.sums / row_count).tolist()
        epoch = {
            "epoch": len(self.history) + 1,
            "loss": loss,
            "accuracy": accuracy,
            "val_loss": functional.cross_entropy(logits, labels, weights).item(),
            "val_accuracy": (logits.argmax(1) == labels).double().mean().item(),
            "val_auc": mean_auc(labels.numpy(), logits.double().log_softmax(1).numpy()),
        }
        if not math.isfinite(loss + epoch["val_loss"]):
            raise Diverged(f"learning_rate: the loss diverged in epoch {epoch['epoch']}; lower it")
        self.history.append(epoch)
        self.sums.zero_()
        if self.settings.patience and kept_epoch(self.history, self.settings.patience) is epoch:
            self.best = deepcopy(self.model.trained.state_dict())

    def _save_when_due(self) -> None:
        started = time.monotonic()
        if started < self.next_save:
            return
        self.save()
        # As often as costs 1% of the time.
        self.next_save = started + max(2, 100 * (time.monotonic() - started))
