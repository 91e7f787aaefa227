from contextlib import nullcontext
from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from detectron2.utils.events import EventStorage

from aqt import InputError
from aqt.engine import Trainer
from aqt.engine.teaching import Teaching
from aqt.engine.trainer import MAX_SKIPPED_IN_A_ROW
from tests import tiny


def trainer_of(model, source=(), target=(), **settings):
    def loader(batch):
        named = [sample | {"file_name": "street.png"} for sample in batch]
        return SimpleNamespace(batches=lambda seed, step: iter(lambda: named, None))

    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=1)
    loaders = {"source_loader": loader(source), "target_loader": loader(target)}
    return Trainer(model=model, optimizer=optimizer, lr_multiplier=lambda _: 1, seed=0, **loaders, **settings)


def gradients(model):
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.requires_grad}


def flat_weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


@pytest.mark.parametrize("variant", tiny.VARIANTS)
@pytest.mark.parametrize("images_per_pass", [0, 1, 2, 5])
def test_passes_add_up_to_the_joint_batch(variant, images_per_pass):
    model = tiny.model(tiny.VARIANTS[variant] | {"MODEL.ADAPTATION.GAMMA": 2}).double()
    source = [tiny.source_image(boxes) for boxes in (4, 0, 1)]
    target = [tiny.target_image() for _ in range(2)]
    joint = model(source + target)
    sum(joint.values()).backward()
    expected = gradients(model)

    model.zero_grad()
    losses = trainer_of(model, images_per_pass=images_per_pass).accumulate_gradients(source, target)

    torch.testing.assert_close(dict(losses), joint)
    torch.testing.assert_close(gradients(model), expected, rtol=1e-7, atol=1e-10)


def test_the_whole_gradient_is_clipped_once():
    model = tiny.model().double()
    before = flat_weights(model)
    trainer_of(model, [tiny.source_image()], [tiny.target_image()], clip_norm=0.1).train(0, 1)
    assert (flat_weights(model) - before).norm().item() == pytest.approx(0.1, rel=1e-4)


def test_burn_in_leaves_adapters_alone():
    model = tiny.model()
    before = flat_weights(model.adapters)
    trainer = trainer_of(
        model, [tiny.source_image()], [tiny.target_image()], teaching=Teaching(burn_in=2), clip_norm=0.1
    )
    trainer.train(0, 2)
    assert flat_weights(model.adapters).equal(before)
    trainer.train(2, 3)
    assert not flat_weights(model.adapters).equal(before)


@pytest.mark.parametrize("variant", ["plain", "two_stage"])
def test_half_precision_keeps_losses_in_float32_and_close(variant):
    model = tiny.model(tiny.VARIANTS[variant])
    source, target = [tiny.source_image()], [tiny.target_image()]
    exact = trainer_of(model).accumulate_gradients(source, target)
    half = trainer_of(model, precision=torch.bfloat16).accumulate_gradients(source, target)
    assert {loss.dtype for loss in half.values()} == {torch.float32}
    assert sum(half.values()) != sum(exact.values())
    assert sum(half.values()).item() == pytest.approx(sum(exact.values()).item(), rel=0.1)


@pytest.mark.parametrize("steps", [1, MAX_SKIPPED_IN_A_ROW])
def test_a_non_finite_loss_never_reaches_the_weights(steps):
    model = tiny.model({"MODEL.RESNETS.NORM": "BN"})
    before = deepcopy({key: value for key, value in model.state_dict().items() if value.is_floating_point()})
    broken = tiny.source_image() | {"image": torch.full((3, 48, 64), torch.nan)}
    trainer = trainer_of(model, [broken], [tiny.target_image()])
    with (
        EventStorage(),
        pytest.raises(InputError, match=r"loss_ce.*street\.png") if steps > 1 else nullcontext(),
    ):
        trainer.train(0, steps)
    assert all(model.state_dict()[key].equal(value) for key, value in before.items())
