import pytest

import multinomial as mn


@pytest.fixture(scope="package")
def voters():
    return mn.datasets.load("election")


@pytest.fixture(scope="package")
def party(voters):
    return mn.multinom("party ~ age + income + education + ideology", voters)


@pytest.fixture(scope="package")
def identity(voters):
    return mn.multinom("identity ~ age + income + education + ideology", voters)


@pytest.fixture(scope="package")
def empty_cell(voters):
    """A fit in which no Independent has a degree."""
    rows = voters[(voters.party != "Independent") | (voters.education != "degree")]
    with pytest.warns(mn.SeparationWarning):
        return mn.multinom("party ~ age + education", rows)
