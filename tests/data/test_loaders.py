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
    records = [{"index": index, "file_name": f"{index}.png"} for index in indices]
    loader = TrainingLoader(records=records, mapper=augment, **settings)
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


def test_distinct_views_come_again_in_a_new_order():
    noise = draw(steps=15, distinct_views=20)[1]
    first, second, third = noise[:20], noise[20:40], noise[40:]
    assert len(set(first)) == 20 and set(first) == set(second) == set(third) and first != second != third
    assert draw(steps=8, first_step=7, distinct_views=20)[1] == noise[28:]
