"""What the page shows, worked out once however many pages are open."""

import base64
import json
import sqlite3
import threading
import time
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

import cv2
import numpy as np

from sorter.errors import BadInputError
from sorter.faults import FAULTS, Fault
from sorter.journal.pictures import picture_name
from sorter.journal.schema import connect
from sorter.journal.totals import by_minute, last_rejects, summed, totals
from sorter.service.running import Service
from sorter.service.teaching import Teaching

TICK_S, RECORDS_S = 0.2, 1.0
TREND_MINUTES, REJECTS_SHOWN = 30, 12
PICTURE_PX = 800


class Overview:
    def __init__(self, service: Service, teaching: Teaching) -> None:
        self._service, self._teaching = service, teaching
        self._lock = threading.Lock()
        self._records: dict[str, Any] = {}
        self._records_s = -RECORDS_S

    def state(self) -> dict[str, Any]:
        service, snapshot = self._service, self._service.snapshot
        plan, faults = snapshot.plan, snapshot.faults
        with self._lock:
            if time.monotonic() - self._records_s > RECORDS_S:
                self._records, self._records_s = self._from_journal(), time.monotonic()
        return self._records | {
            "faults": [fault_json(fault, detail) for fault, detail in faults.items()],
            "routes": {product: plan.routes.get(product) for product in plan.products},
            "lanes": sorted(gate.lane for gate in service.config.gates),
            "draining": list(snapshot.draining),
            "speed_mm_s": round(snapshot.speed_mm_s),
            "model": plan.model,
            "teaching": self._teaching.status(),
        }

    def message(self) -> bytes:
        """One line of the live stream."""
        return json.dumps({"state": self.state(), "picture": self._picture()}).encode() + b"\n"

    def _from_journal(self) -> dict[str, Any]:
        midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
        try:
            with closing(connect(self._service.state.folder)) as journal:
                counts = totals(journal, midnight.timestamp(), (midnight + timedelta(days=1)).timestamp())
                trend, rejects = by_minute(journal, time.time(), TREND_MINUTES), last_rejects(journal, REJECTS_SHOWN)
        except (sqlite3.Error, BadInputError):  # that is a fault of its own, which the page shows
            return self._records
        folder = self._service.state.rejects
        return {
            "today": {key: summed(counts, [key]) for key in ("product", "lane", "reason")},
            "trend": trend,
            "rejects": [dict(row) | {"has_picture": (folder / picture_name(row["id"])).exists()} for row in rejects],
        }

    def _picture(self) -> dict[str, Any] | None:
        result, snapshot = self._service.last_result, self._service.snapshot
        if result is None or Fault.NO_FRAMES in snapshot.faults:
            return None
        height, width = result.frame.image_bgr.shape[:2]
        scale = min(1, PICTURE_PX / max(height, width))
        small_bgr = cv2.resize(result.frame.image_bgr, None, fx=scale, fy=scale)
        jpeg = cv2.imencode(".jpg", small_bgr, [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
        items = [
            {"id": item.item_id, "outline": np.rint(scale * snapshot.view.to_px(item.hull_mm)).tolist()}
            | (item.identification.as_json() if item.identification else {})
            for item in result.outlines
        ]
        return {"jpeg": base64.b64encode(jpeg.data).decode(), "size": small_bgr.shape[1::-1], "items": items}


def fault_json(fault: Fault, detail: str) -> dict[str, str]:
    return {"fault": fault, "detail": detail, "severity": FAULTS[fault].effect.name.lower()} | FAULTS[fault]._asdict()
