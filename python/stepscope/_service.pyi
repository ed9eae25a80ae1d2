from collections.abc import Mapping

class Server:
    def __init__(
        self, address: str, metrics_address: str, options: Mapping[str, object], /
    ) -> None: ...
    def addresses(self) -> tuple[str, int, str, int]: ...
    def stop(self) -> None: ...

class ClientOptions:
    def __init__(self, options: Mapping[str, object], /) -> None: ...

def capture(
    addresses: list[str],
    client: ClientOptions,
    duration_ms: int,
    last_ms: int,
    options: Mapping[str, object],
    /,
) -> list[tuple[bytes, bool, int, str]]: ...
def monitor(
    address: str, client: ClientOptions, duration_ms: int, level: int, with_time: bool, /
) -> str: ...
def save_xspaces(by_host: dict[str, bytes], logdir: bytes, /) -> None: ...
