"""How well a model predicts: evaluation, calibration, discrimination and resampling."""
