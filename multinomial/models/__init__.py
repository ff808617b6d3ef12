"""A model is a predictor, a family, a mixing and a penalty, on one flat vector θ."""
