from aqt.data.selection import hold_out, order_by_value


def record(number, *classes, folder="/data"):
    boxes = [{"category_id": each} for each in classes]
    return {"file_name": f"{folder}/images/{number}.jpg", "annotations": boxes}


def names(records):
    return [each["file_name"].rpartition("/")[2] for each in records]


def test_held_out_images_are_apart_and_stay_the_same_when_the_data_moves():
    records = [record(number) for number in range(100)]
    kept, held_out = hold_out(records, 8)
    assert len(held_out) == 8 and kept == [each for each in records if each not in held_out]
    moved = [record(number, folder="/elsewhere") for number in reversed(range(100))]
    assert names(hold_out(moved, 8)[1]) == names(held_out) == names(hold_out(records, 12)[1][:8])


def test_at_most_a_fifth_is_held_out():
    sizes = [len(hold_out([record(number) for number in range(size)], 64)[1]) for size in (1, 4, 20, 1000)]
    assert sizes == [0, 0, 4, 64]


def test_rare_classes_come_early_and_empty_images_late():
    records = [record(number, *[[1], [], [0]][(number >= 10) + (number >= 200)]) for number in range(400)]
    order = order_by_value(records)
    first = set(order[:100])
    assert sorted(order) == list(range(400)) and first >= set(range(10)) and 0 < len(first & set(range(10, 200))) < 25
