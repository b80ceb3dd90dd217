"""Running a user's model on one window, and leaving the model as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from egsflow.errors import EgsflowError
from egsflow.minibatch.windows import Window
from egsflow.wording import as_text

_TRAINING_LAYERS = ("BatchNorm", "Dropout")


class Runner:
    def __init__(self, model: Callable[..., Any], device: Any) -> None:
        if not callable(model):
            raise EgsflowError(f"model must be a torch.nn.Module or a function, not {model!r}")
        if isinstance(model, nn.parallel.DistributedDataParallel):
            model = model.module  # Its own forward would wait for ranks with fewer windows.
        self._model = model
        owner = getattr(model, "__self__", model)  # A method, such as `model.embed`, has one.
        self._module = owner if isinstance(owner, nn.Module) else nn.Module()
        tensors = chain(self._module.parameters(), self._module.buffers())
        first = next((each for each in tensors if each.is_floating_point()), torch.zeros(0))
        self._device = first.device if device is None else _device_named(device)
        self._dtype = first.dtype
        self._is_checked = owner is self._module

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Each layer gets its own mode back, since some may have been frozen."""
        modes = [(layer, layer.training) for layer in self._module.modules()]
        self._module.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            # A layer's own `train` may do more than set the flag, such as unmerge LoRA's weights.
            for layer, was_training in modes:
                if layer.training != was_training:
                    layer.train(was_training)
            # That also set the flags of its children, which another layer may share.
            for layer, was_training in modes:
                layer.training = was_training

    def embedding_of(self, window: Window) -> np.ndarray:
        batch = torch.from_numpy(window.values)[None].to(self._device, self._dtype)
        try:
            output = self._model(batch) if self._is_checked else self._first_output(batch)
        except Exception as error:
            error.add_note(f"The model got {as_text(window.utterance)}, as {tuple(batch.shape)}.")
            raise
        if not isinstance(output, torch.Tensor):
            raise EgsflowError(
                f"the model must return a tensor, not a {type(output).__name__}; "
                "wrap it in a function that picks the embedding, such as lambda x: model(x)[-1]"
            )
        if output.ndim < 2 or output.shape[:-1].numel() != 1:
            raise EgsflowError(
                f"for an input of shape {tuple(batch.shape)}, the model must return the shape "
                f"(1, dimensions), not {tuple(output.shape)}"
            )
        return np.asarray(output.detach().cpu().double().numpy().ravel())

    def _first_output(self, batch: Any) -> Any:
        """A function hides its layers, so we cannot set their mode, but can refuse a wrong one."""

        def refuse_training(layer: Any, _inputs: Any) -> None:
            name = type(layer).__name__
            if layer.training and any(kind in name for kind in _TRAINING_LAYERS):
                raise EgsflowError(
                    f"the model's {name} is in training mode; call model.eval() first"
                )

        self._is_checked = True
        with nn.modules.module.register_module_forward_pre_hook(refuse_training):
            return self._model(batch)


def _device_named(device: Any) -> Any:
    try:
        return torch.device(device)
    except (RuntimeError, TypeError):
        raise EgsflowError(
            f'device must be one such as "cpu" or "cuda:0", not {device!r}'
        ) from None
