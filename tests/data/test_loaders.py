from itertools import islice

import numpy as np
import pytest

from aqt import InputError
from aqt.data.loaders import TrainingLoader


def augment(record):
    if record["index"] < 0:
        raise InputError("cannot read broken.png")
    return record | {"noise": np.random.rand()}


def draw(steps=5, seed=0, first_step=0, indices=range(10), **settings):
    settings = {"total_batch_size": 4, "workers": 0, "stream": 0, "order": 0} | settings
    loader = TrainingLoader(records=[{"index": index} for index in indices], mapper=augment, **settings)
    samples = [sample for batch in islice(loader.batches(seed, first_step), steps) for sample in batch]
    return [sample["index"] for sample in samples], [sample["noise"] for sample in samples]


def test_each_epoch_is_a_new_order_of_all_images():
    indices, noise = draw()
    assert sorted(indices[:10]) == sorted(indices[10:]) == list(range(10))
    assert indices[:10] != indices[10:] and len(set(noise)) == 20


def test_the_stream_depends_on_seed_and_position_alone():
    indices, noise = draw()
    assert draw(workers=2) == (indices, noise)
    assert draw(steps=2, first_step=3) == (indices[12:], noise[12:])
    assert draw(seed=1)[0] != indices


def test_domains_share_an_order_only_when_asked_and_never_an_augmentation():
    source, independent, paired = draw(), draw(stream=1, order=1), draw(stream=1, order=0)
    assert paired[0] == source[0] != independent[0]
    assert not set(paired[1]) & set(source[1])


def test_an_unreadable_image_is_named_once_and_replaced(caplog):
    assert sorted(draw(steps=2, indices=[0, -1, 2, 3], workers=1)[0]) == [0, 0, 2, 2, 2, 2, 3, 3]
    assert caplog.text.count("broken.png") == 1


@pytest.mark.parametrize("indices", [[-1], [0, -1, -2]])
def test_many_unreadable_images_are_an_error(indices):
    with pytest.raises(InputError, match=r"The last: cannot read broken\.png$"):
        draw(indices=indices, workers=1)


def test_distinct_batches_come_again_whole_and_in_a_new_order():
    noise = draw(steps=15, distinct_batches=5)[1]
    batches = [tuple(noise[start : start + 4]) for start in range(0, 60, 4)]
    first, second, third = batches[:5], batches[5:10], batches[10:]
    assert noise[:20] == draw(steps=5)[1]
    assert set(first) == set(second) == set(third) and first != second != third
    assert draw(steps=8, first_step=7, distinct_batches=5)[1] == noise[28:]
