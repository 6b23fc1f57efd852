"""What the page shows, worked out once however many pages are open."""

import base64
import json
import math
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

import cv2
import numpy as np

from sorter.errors import SorterError
from sorter.faults import FAULTS, Fault
from sorter.journal.pictures import picture_name
from sorter.journal.schema import is_damage
from sorter.journal.totals import by_minute, last_drifts, last_rejects, summed, to_check, totals
from sorter.service.running import Service
from sorter.service.teaching import Teaching

TICK_S, RECORDS_S = 0.2, 1.0
TREND_MINUTES, REJECTS_SHOWN = 30, 12
TO_CHECK_FOR_S, TO_CHECK_SHOWN = 24 * 3600, 50
PICTURE_PX = 800


class Overview:
    def __init__(self, service: Service, teaching: Teaching) -> None:
        self._service, self._teaching = service, teaching
        self._lock = threading.Lock()
        self._records: dict[str, Any] = {}
        self._records_s = -RECORDS_S

    def records(self) -> dict[str, Any]:
        """What the journal says. It is empty until that could be read."""
        with self._lock:
            if time.monotonic() - self._records_s > RECORDS_S:
                self._records, self._records_s = self._from_journal(), time.monotonic()
            return self._records

    def state(self) -> dict[str, Any]:
        service, snapshot = self._service, self._service.snapshot
        plan, faults = snapshot.plan, snapshot.faults
        return self.records() | {
            "sorting": service.is_sorting,
            "faults": [fault_json(fault, detail) for fault, detail in faults.items()],
            "routes": {product: plan.routes.get(product) for product in plan.products},
            "lanes": sorted(gate.lane for gate in service.config.gates),
            "draining": list(snapshot.draining),
            "lanes_full": list(snapshot.lanes_full),
            "speed_mm_s": round(snapshot.speed_mm_s),
            "model": plan.model,
            "teaching": self._teaching.status(),
        }

    def message(self) -> bytes:
        """One line of the live stream."""
        return json.dumps({"state": self.state(), "picture": self._picture()}).encode() + b"\n"

    def _from_journal(self) -> dict[str, Any]:
        midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
        keeper, now_s = self._service.journal_writer.keeper, time.time()
        file_ids = keeper.file_ids
        try:
            with closing(keeper.connect()) as journal:
                counts = totals(journal, midnight.timestamp(), (midnight + timedelta(days=1)).timestamp())
                trend, rejects = by_minute(journal, now_s, TREND_MINUTES), last_rejects(journal, REJECTS_SHOWN)
                doubted, drifts = to_check(journal, now_s - TO_CHECK_FOR_S, math.inf), last_drifts(journal)
        except (sqlite3.Error, OSError, SorterError) as error:  # that is a fault of its own, which the page shows
            if is_damage(error):
                keeper.damaged_ids = file_ids
            return self._records
        by_lane = Counter(lane for row in doubted for lane in row["check_lanes"])
        folder = self._service.state.rejects
        return {
            "today": {key: summed(counts, [key]) for key in ("product", "lane", "reason")},
            "trend": trend,
            "to_check": {
                "cartons": len(doubted),
                "lanes": [{"lane": lane, "cartons": cartons} for lane, cartons in sorted(by_lane.items())],
                "records": doubted[::-1][:TO_CHECK_SHOWN],
            },
            "drift": [drift._asdict() for drift in drifts],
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
