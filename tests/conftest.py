import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def figures_closed():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
