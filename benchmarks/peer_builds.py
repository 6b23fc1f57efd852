"""The builds that peers.py sets beside the station. It runs in the peers' own environment, and imports no `sorter`.

For each line on its input, it gives that build every frame in the shared file, and prints the seconds that it took.
"""

import itertools
import os
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
os.environ |= {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "YOLO_CONFIG_DIR": str(FOLDER),
}
ANSWERS = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)  # the libraries print advice

import cv2
import numpy as np
import onnxruntime
import openvino
import supervision
import torch
import trackers
import ultralytics
from torch import nn

CROP_PX, SHRINK, DETECTOR_PX = 100, 4, (256, 320)
LEAST_SHARE = 0.001  # of the picture, for a blob


def boxes_in(background, picture_bgr):
    mask = cv2.threshold(background.apply(picture_bgr), 200, 255, cv2.THRESH_BINARY)[1]  # shadows are 127
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxes = [cv2.boundingRect(each) for each in contours if cv2.contourArea(each) > LEAST_SHARE * mask.size]
    return np.array([(x, y, x + width, y + height) for x, y, width, height in boxes], np.float32).reshape(-1, 4)


def crop_of(frame_bgr, box_px):
    left, top, right, bottom = box_px.astype(int)
    return cv2.resize(frame_bgr[top:bottom, left:right], (CROP_PX, CROP_PX)).transpose(2, 0, 1)[None] / np.float32(255)


def floor():
    return lambda frame_bgr: frame_bgr.max()


def plain():
    background, layers = cv2.createBackgroundSubtractorMOG2(), []
    for inputs, outputs, kernel in ((3, 32, 5), (32, 64, 5), (64, 128, 3), (128, 128, 3)):
        layers += [nn.Conv2d(inputs, outputs, kernel, padding="same"), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(4608, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 13)]
    model_a = nn.Sequential(*layers).eval()

    @torch.inference_mode()
    def see(frame_bgr):
        boxes_px = boxes_in(background, frame_bgr)  # one crop a frame, however many cartons there are
        model_a(torch.from_numpy(crop_of(frame_bgr, boxes_px[0] if len(boxes_px) else np.array([0, 0, 99, 99]))))

    return see


def tuned(frames_per_s=60):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model_a = onnxruntime.InferenceSession(FOLDER / "int8.onnx", options)
    background, named = cv2.createBackgroundSubtractorMOG2(), set()
    tracker = trackers.ByteTrackTracker(frame_rate=frames_per_s)

    def see(frame_bgr):
        small_bgr = cv2.resize(frame_bgr, None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_NEAREST)
        tracks = tracker.update(supervision.Detections(SHRINK * boxes_in(background, small_bgr)))
        for box_px, track in zip(tracks.xyxy, tracks.tracker_id, strict=True):
            if track >= 0 and track not in named and box_px[0] < frame_bgr.shape[1] / 2 < box_px[2]:
                named.add(track)
                model_a.run(None, {"crops": crop_of(frame_bgr, box_px)})

    return see


def thinned():
    """The tuned build on every fourth frame, which is about as often as the station looks on this line."""
    see, is_due = tuned(15), itertools.cycle([True, False, False, False])
    return lambda frame_bgr: next(is_due) and see(frame_bgr)


def detector():
    """The network alone, with random weights: no resizing, no decoding of boxes, no tracking."""
    os.chdir(FOLDER)
    exported = Path(ultralytics.YOLO("yolo26n-obb.yaml").export(format="openvino", imgsz=DETECTOR_PX))
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": 1}
    request = openvino.Core().compile_model(next(exported.glob("*.xml")), "CPU", settings).create_infer_request()
    request.infer([np.random.default_rng(0).random((1, 3, *DETECTOR_PX), np.float32)])
    return lambda _: request.infer(share_outputs=True)


def main():
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    builds = {build.__name__: build() for build in (floor, plain, tuned, thinned, detector)}
    frames = np.asarray(np.load(FOLDER / "frames.npy", mmap_mode="r"))
    for name in sys.stdin:
        see, start_s = builds[name.strip()], time.perf_counter()
        for frame_bgr in frames:
            see(frame_bgr)
        print(time.perf_counter() - start_s, file=ANSWERS)


main()
