"""An open controller for conveyor sorting stations."""

import os

MAX_IMAGE_PIXELS = 120_000_000

# The libraries read these when they are first imported, so they are set here, before anything else.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the station opens no connection that its settings do not name
os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MAX_IMAGE_PIXELS)
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we report unreadable files in our own words
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are tiny, and idle BLAS threads spin
