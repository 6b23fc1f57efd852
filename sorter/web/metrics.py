"""The station's figures for Prometheus."""

from collections.abc import Iterable, Iterator

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sorter.faults import Fault
from sorter.records import Proof
from sorter.service.running import Service
from sorter.web.overview import Overview

QUANTILES = (0.5, 0.99, 0.999, 1.0)


class Metrics(Collector):
    def __init__(self, service: Service, overview: Overview) -> None:
        self._service, self._overview, self._registry = service, overview, CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        service, snapshot = self._service, self._service.snapshot
        cartons = CounterMetricFamily("sorter_cartons", "Cartons recorded.", labels=["product", "lane", "reason"])
        for labels, count in service.counts.copy().items():
            cartons.add_metric([str(label or "") for label in labels], count)
        faults = GaugeMetricFamily("sorter_fault", "1 while the fault lasts.", labels=["fault"])
        for fault in Fault:
            faults.add_metric([fault], fault in snapshot.faults)
        timings = service.timings
        yield from (cartons, faults)
        yield GaugeMetricFamily("sorter_sorting", "1 while cartons get to their lanes.", service.is_sorting)
        yield from self._proof()
        yield _quantiles("sorter_frame_seconds", "The core's time for a frame, of late.", timings.frames_s)
        yield _quantiles("sorter_command_seconds", "From a frame to the PLC's accepting, of late.", timings.commands_s)
        yield CounterMetricFamily("sorter_frames", "Frames from the camera.", timings.frames)
        yield CounterMetricFamily("sorter_frames_dropped", "Frames that the core had no time for.", timings.dropped)
        yield GaugeMetricFamily(
            "sorter_teaching", "1 while all cartons go to reject to be photographed.", snapshot.is_teaching
        )
        speed_m_s = snapshot.speed_mm_s / 1000
        yield GaugeMetricFamily("sorter_belt_speed_meters_per_second", "The belt's speed.", speed_m_s)

    def _proof(self) -> Iterator[Metric]:
        written = CounterMetricFamily("sorter_records", "Records, by the sensor that verified them.", labels=["proof"])
        for proof in (*Proof, None):
            written.add_metric([proof or "none"], self._service.proofs[proof])
        yield written
        if not (records := self._overview.records()):
            return
        for name in ("verified", "unverified"):
            count = sum(row[name] for row in records["today"]["lane"])
            yield GaugeMetricFamily(f"sorter_{name}_today", f"Today's {name} records, after any recall.", count)
        lanes = GaugeMetricFamily("sorter_to_check", "Cartons of the last 24 h to look for.", labels=["lane"])
        for row in records["to_check"]["lanes"]:
            lanes.add_metric([str(row["lane"])], row["cartons"])
        yield lanes
        for key, about in (("measured", "A value as last measured."), ("setting", "Its setting at that time.")):
            gauge = GaugeMetricFamily(f"sorter_drift_{key}", about, labels=["name"])
            for drift in records["drift"]:
                gauge.add_metric([drift["name"]], drift[key])
            yield gauge


def _quantiles(name: str, about: str, times_s: Iterable[float]) -> Metric:
    gauge = GaugeMetricFamily(name, about, labels=["quantile"])
    if kept_s := list(times_s):
        for quantile, time_s in zip(QUANTILES, np.quantile(kept_s, QUANTILES), strict=True):
            gauge.add_metric([str(quantile)], time_s)
    return gauge
