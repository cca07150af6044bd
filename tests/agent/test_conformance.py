import pytest

from dshd.testing.conformance import LoopConformance

pytestmark = pytest.mark.usefixtures("base_image")


class TestDefaultLoop(LoopConformance):
    loop = "default"


class TestPlanLoop(LoopConformance):
    loop = "plan"
