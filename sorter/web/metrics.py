"""The station's figures for Prometheus."""

from collections.abc import Iterable, Iterator

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sorter.faults import Fault
from sorter.service.running import Service

QUANTILES = (0.5, 0.99, 0.999, 1.0)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service, self._registry = service, CollectorRegistry()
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
        yield _quantiles("sorter_frame_seconds", "The core's time for a frame, of late.", timings.frames_s)
        yield _quantiles("sorter_command_seconds", "From a frame to the PLC's accepting, of late.", timings.commands_s)
        yield CounterMetricFamily("sorter_frames", "Frames from the camera.", timings.frames)
        yield CounterMetricFamily("sorter_frames_dropped", "Frames that the core had no time for.", timings.dropped)
        yield GaugeMetricFamily(
            "sorter_teaching", "1 while all cartons go to reject to be photographed.", snapshot.is_teaching
        )
        speed_m_s = snapshot.speed_mm_s / 1000
        yield GaugeMetricFamily("sorter_belt_speed_meters_per_second", "The belt's speed.", speed_m_s)


def _quantiles(name: str, about: str, times_s: Iterable[float]) -> Metric:
    gauge = GaugeMetricFamily(name, about, labels=["quantile"])
    if kept_s := list(times_s):
        for quantile, time_s in zip(QUANTILES, np.quantile(kept_s, QUANTILES), strict=True):
            gauge.add_metric([str(quantile)], time_s)
    return gauge
