"""Labelled and unlabelled images: readers, benchmarks, augmentation and loaders."""
