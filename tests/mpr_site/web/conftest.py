import pytest

from tests.mpr_site.web.visitors import Visitor


@pytest.fixture
def visit(db):
    """`visit(actor)` is that person, signed in. `visit()` is nobody."""
    return Visitor
