"""Runs models on a few images to show what they do. `aqt.visualization` draws what is found here."""
