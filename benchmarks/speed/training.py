"""A model with its optimizer, on whichever framework this worker was started for."""

import contextlib
import importlib
from functools import partial
from types import ModuleType
from typing import Any

RANK = 8  # Of low-rank gradients.


class Training:
    def __init__(
        self,
        framework: ModuleType,
        model: Any,
        workers: int,
        rate: float = 1e-4,
        gpu: bool = False,
        wire: str = "exact",
        **options: Any,
    ) -> None:
        self.device = "cuda" if gpu else "cpu"
        model = model.to(self.device)
        self.framework, self.is_torch = framework, framework.__name__ == "torch"
        if self.is_torch:
            self._layouts = {4: framework.channels_last, 5: framework.channels_last_3d}
            for parameter in model.parameters():
                parameter.data = self._channels_last(parameter.data)
            if workers > 1:
                options = {"gradient_as_bucket_view": True, "broadcast_buffers": False}
                if wire == "low_rank":
                    options["bucket_cap_mb"] = 1024  # On gloo, the hook's collectives for two buckets get mixed up.
                model = framework.nn.parallel.DistributedDataParallel(model, **options)
            if wire == "low_rank":
                hooks = importlib.import_module("torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook")
                model.register_comm_hook(hooks.PowerSGDState(None, RANK, start_powerSGD_iter=2), hooks.powerSGD_hook)
            self.optimizer = framework.optim.AdamW(model.parameters(), rate, fused=True)
        else:
            hooks = {"bfloat16": framework.distributed.bfloat16_hook, "low_rank": framework.distributed.LowRank(RANK)}
            model = framework.DataParallel(model, bucket_hook=hooks.get(wire), **options) if workers > 1 else model
            self.optimizer = framework.optimizer.AdamW(rate, parameters=model.parameters())
        self.model = model
        self._precision: Any = contextlib.nullcontext

    def use_bfloat16(self) -> None:
        self._precision = partial(self.framework.autocast, "cpu") if self.is_torch else self.framework.amp.auto_cast

    def tensor(self, array: Any) -> Any:
        if not self.is_torch:
            return self.framework.to_tensor(array, place=self.device)
        return self._channels_last(self.framework.from_numpy(array).to(self.device))

    def _channels_last(self, tensor: Any) -> Any:
        return tensor.to(memory_format=self._layouts[tensor.ndim]) if tensor.ndim in self._layouts else tensor

    def step(self, x: Any, y: Any) -> float:
        losses = self.framework.nn.functional
        with self._precision():
            loss = (losses.cross_entropy if y.ndim == 1 else losses.mse_loss)(self.model(x), y)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad() if self.is_torch else self.optimizer.clear_grad()
        return float(loss.item())
