from contextlib import ExitStack, closing

import cv2
import pytest
from helpers import Rig
from hypothesis import settings

from sorter.files import SHIPPED_MODEL
from sorter.identify.model import read_model
from sorter.identify.recognise import Recogniser

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
cv2.setNumThreads(1)


@pytest.fixture(scope="session")
def recogniser():
    return Recogniser(read_model(SHIPPED_MODEL))


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, **changes: stack.enter_context(closing(Rig(tmp_path, *arguments, **changes)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "rig" in item.fixturenames or "aravis" in item.name:
            item.add_marker("realtime")
