"""Run these after each upgrade of PyTorch, whose private interfaces the tool uses."""

import copy
import io
import os
import shutil
from collections.abc import Callable

import pytest
import torch
from torch import nn

from tests.pretend_cuda import pretend_cuda

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU"),
    pytest.mark.skipif(not shutil.which(os.environ.get("CXX", "c++")), reason="pretend_cuda needs a C++ compiler"),
]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("fused", [False, True])
def test_training(dtype: torch.dtype, fused: bool) -> None:
    with pretend_cuda():
        torch.manual_seed(0)
        layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(2), nn.TransformerEncoderLayer(16, 2, 16)
        model = nn.Sequential(*layers, nn.Linear(16, 4), nn.LogSoftmax(-1)).cuda()
        optimizer, scaler = torch.optim.AdamW(model.parameters(), 0.01, fused=fused), torch.GradScaler(init_scale=4)
        (images,) = torch.utils.data.DataLoader(list(torch.randn(2, 3, 6, 6)), 2, num_workers=1, pin_memory=True)
        losses = []
        for _ in range(5):
            optimizer.zero_grad()
            with torch.autocast("cuda", dtype):
                loss = -model(images.cuda(non_blocking=True))[..., 0].mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            losses.append(loss.item())
        assert losses[-1] < losses[0]
        with torch.inference_mode():
            assert copy.deepcopy(model).eval()(images.to("cuda")).cpu().numpy().shape == (2, 4, 4)
        assert model.cpu()(images).is_cpu
    assert not torch.cuda.is_available()


def test_autocast_has_the_rules_of_cuda() -> None:
    with pretend_cuda(), torch.autocast("cuda", torch.bfloat16):
        product = torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")
        assert (product.dtype, product.sum().dtype) == (torch.bfloat16, torch.float32)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu: gpu + torch.ones(2),
        lambda gpu: torch.ones(2)[gpu.long()],
        lambda gpu: torch.tensor(0.0).add_(gpu.sum()),
        lambda gpu: torch.stack([gpu.sum(), torch.tensor(0.0)]),
        lambda gpu: gpu.normal_(generator=torch.Generator()),
        lambda gpu: gpu.numpy(),
    ],
)
def test_mistakes_raise(mistake: Callable[[torch.Tensor], object]) -> None:
    with pretend_cuda(), pytest.raises((RuntimeError, TypeError), match="device"):
        mistake(torch.ones(2, device="cuda"))


def test_what_cuda_allows_is_counted() -> None:
    with pretend_cuda() as counts:
        gpu = torch.tensor([1.0, 2.0], device="cuda") * torch.tensor(2.0)
        assert gpu[gpu > 2].item() == 4
        assert gpu[torch.tensor([0])].tolist() == [2]
        assert repr(gpu) == "tensor([2., 4.], device='cuda:0')"
        assert gpu.normal_(generator=torch.Generator("cuda")).is_cuda
    assert counts.synchronisations == dict.fromkeys(
        ["copy to device", "mask index", "item", "host index", "copy to host"], 1
    )


def test_saved_tensors_keep_their_device() -> None:
    with pretend_cuda():
        torch.save(torch.arange(3, device="cuda"), file := io.BytesIO())
        assert torch.load(io.BytesIO(file.getvalue())).is_cuda
    assert torch.load(io.BytesIO(file.getvalue()), "cpu").tolist() == [0, 1, 2]
    with pytest.raises(RuntimeError, match="deserialize object on a CUDA device"):
        torch.load(io.BytesIO(file.getvalue()))
