"""What DETR and its descendants share: object queries that are matched one to one with the labelled boxes."""
