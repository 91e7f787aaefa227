"""One reader a label format. Each returns `Labels`, which `check_labels` turns into a `LabelledSet`."""
