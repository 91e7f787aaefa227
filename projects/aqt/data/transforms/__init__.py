"""Resizing, augmentation and strong views."""
