"""Building blocks of detectors and adapters. They need torch alone."""
