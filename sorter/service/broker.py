"""One connection to the MQTT broker, which says of each message whether the broker took it."""

import time
from collections.abc import Callable, Sequence

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from sorter.config.station import MqttConfig
from sorter.errors import DeviceError

TIMEOUT_S, KEEPALIVE_S = 5.0, 10


class VersionRefusedError(DeviceError):
    """An old broker says so, or just hangs up."""


class Broker:
    def __init__(self, config: MqttConfig, version: MQTTProtocolVersion) -> None:
        self.tells_refusals = version is MQTTProtocolVersion.MQTTv5  # an older one acknowledges what it throws away
        self._config = config
        self._answers: dict[int, ReasonCode] = {}  # by message; 0 for the connection
        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=version)
        if config.user:
            client.username_pw_set(config.user, config.password.get_secret_value() if config.password else None)
        if config.tls:
            client.tls_set()
        client.max_inflight_messages = 10  # few enough for any broker
        client.on_connect = lambda _client, _data, _flags, code, _: self._answers.update({0: code})
        client.on_publish = lambda _client, _data, number, code, _: self._answers.update({number: code})
        try:
            client.connect(config.host, config.port, KEEPALIVE_S)
        except (OSError, ValueError) as error:
            raise DeviceError(f"No connection to {config.host}, port {config.port}: {error}.") from error
        try:
            self._wait_until(lambda: 0 in self._answers)
        except DeviceError as error:
            self.close()
            raise VersionRefusedError(str(error)) from error
        if (answer := self._answers[0]).is_failure:
            self.close()
            kind = VersionRefusedError if answer == "Unsupported protocol version" else DeviceError
            raise kind(f"The broker refuses: {answer}.")

    @classmethod
    def connect(cls, config: MqttConfig) -> Broker:
        try:
            return cls(config, MQTTProtocolVersion.MQTTv5)
        except VersionRefusedError:
            return cls(config, MQTTProtocolVersion.MQTTv311)

    def publish(self, kind: str, messages: Sequence[str]) -> str | None:
        """Returns why, if the broker has refused any."""
        topic, self._answers = f"{self._config.topic}/{kind}", {}
        numbers = {self._client.publish(topic, message, qos=1).mid for message in messages}
        self._wait_until(lambda: numbers <= self._answers.keys())
        refusals = (code for code in self._answers.values() if code.is_failure)
        return next((f"The broker refuses the topic {topic}: {code}. Check its rules." for code in refusals), None)

    def idle(self, for_s: float) -> None:
        until_s = time.monotonic() + for_s
        self._wait_until(lambda: time.monotonic() >= until_s, for_s)

    def close(self) -> None:
        self._client.disconnect()
        if link := self._client.socket():
            link.close()

    def _wait_until(self, is_done: Callable[[], bool], step_s: float = 0.5) -> None:
        heard, heard_s = len(self._answers), time.monotonic()
        while not is_done():
            try:
                is_lost = self._client.loop(step_s) != MQTTErrorCode.MQTT_ERR_SUCCESS
            except Exception as error:  # paho raises many kinds on what is not MQTT
                raise DeviceError(f"The broker's answer is not understood: {error!r}.") from error
            if heard != len(self._answers):
                heard, heard_s = len(self._answers), time.monotonic()
            elif is_lost or time.monotonic() - heard_s > TIMEOUT_S:
                raise DeviceError("The connection was lost." if is_lost else "The broker does not acknowledge.")
