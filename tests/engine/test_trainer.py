from contextlib import nullcontext
from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage

from aqt import InputError
from aqt.data.streams import Stream
from aqt.engine import Trainer
from aqt.engine.trainer import MAX_SKIPPED_IN_A_ROW
from aqt.methods import AQT, Plus, SelfTraining, SourceOnly
from tests import tiny


def loader(batch):
    named = [sample | {"file_name": "street.png"} for sample in batch]
    return SimpleNamespace(batches=lambda seed, step: iter(lambda: named, None))


def trainer_for(method, streams, **settings):
    optimizer = torch.optim.SGD([p for p in method.model.parameters() if p.requires_grad], lr=1)
    return Trainer(method=method, streams=streams, optimizer=optimizer, lr_multiplier=lambda _: 1, seed=0, **settings)


def trainer_of(model, source=(), target=(), burn_in=0, **settings):
    streams = [Stream.source(loader(source)), Stream.target(loader(target))]
    return trainer_for(AQT(model, burn_in=burn_in), streams, **settings)


def first_losses(trainer):
    trainer.train(0, 1)
    return {name: value for name, (value, _) in trainer.storage.latest().items() if name.startswith("loss_")}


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
    losses = trainer_of(model, images_per_pass=images_per_pass).accumulate_gradients(source + target)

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
    trainer = trainer_of(model, [tiny.source_image()], [tiny.target_image()], burn_in=2, clip_norm=0.1)
    trainer.train(0, 2)
    assert flat_weights(model.adapters).equal(before)
    trainer.train(2, 3)
    assert not flat_weights(model.adapters).equal(before)


@pytest.mark.parametrize("variant", ["plain", "two_stage"])
def test_half_precision_keeps_losses_in_float32_and_close(variant):
    model = tiny.model(tiny.VARIANTS[variant])
    source, target = [tiny.source_image()], [tiny.target_image()]
    exact = trainer_of(model).accumulate_gradients(source + target)
    half = trainer_of(model, precision=torch.bfloat16).accumulate_gradients(source + target)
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


@pytest.mark.parametrize("images_per_pass", [0, 2])
def test_labelled_target_images_are_a_stream_with_a_weight_of_its_own(images_per_pass):
    image = tiny.source_image()
    few = Stream(name="few", loader=loader([image]), is_target=True, labelled=True, weight=3)
    method = SourceOnly(tiny.model(tiny.only()))
    losses = first_losses(trainer_for(method, [Stream.source(loader([image])), few], images_per_pass=images_per_pass))
    assert losses.pop("loss_few") == pytest.approx(3 * sum(losses.values()), rel=1e-4)


def test_the_labels_of_an_unlabelled_stream_are_never_learned():
    source, labelled = tiny.source_image(), tiny.source_image(5)
    with_labels, without = (
        first_losses(trainer_of(tiny.model(), [source], [target]))
        for target in (labelled, {"image": labelled["image"]})
    )
    assert with_labels == without


def test_any_labeller_gives_pseudo_labels_once_labelled_images_confirm_it():
    def labeller(samples):
        found = {"pred_boxes": Boxes(torch.tensor([[4.0, 4, 30, 30]])), "pred_classes": torch.tensor([1])}
        return [Instances((48, 64), scores=torch.tensor([0.9]), **found) for _ in samples]

    def pseudo_label_loss(streams):
        model = tiny.model(tiny.only() | {"MODEL.TEACHER.LABEL_WEIGHT": 1})
        self_training = SelfTraining(model=model, labeller=labeller, average_span=0.5, precision=0, max_labels=9)
        trainer = trainer_for(Plus(model, views=None, self_training=self_training), streams)
        return first_losses(trainer)["loss_pseudo_labels"], trainer.storage.latest()["pseudo_labels"][0]

    target = Stream.target(loader([tiny.target_image()]))
    truth = Instances((48, 64), gt_boxes=Boxes(torch.tensor([[4.0, 4, 30, 30]])), gt_classes=torch.tensor([1]))
    loss, labels = pseudo_label_loss([Stream.source(loader([tiny.source_image() | {"instances": truth}])), target])
    assert loss > 0 and labels == 1
    loss, labels = pseudo_label_loss([target])  # Without labelled images, nothing shows the labeller to be right.
    assert loss > 0 and labels == 0


@pytest.mark.parametrize("uses_all", [False, True])
def test_several_processes_look_for_unused_parameters_unless_the_detector_rules_them_out(monkeypatch, uses_all):
    options = {}
    monkeypatch.setattr("aqt.engine.trainer.create_ddp_model", lambda model, **given: options.update(given))
    model = tiny.model()
    model.detector.uses_all_parameters = uses_all
    trainer_of(model)
    assert options["find_unused_parameters"] != uses_all
