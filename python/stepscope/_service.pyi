class Server:
    def __init__(
        self,
        address: str,
        metrics_address: str,
        certificate: str,
        key: str,
        client_authority: str,
        token: str,
        insecure: bool,
        /,
    ) -> None: ...
    def addresses(self) -> tuple[str, int, str, int]: ...
    def stop(self) -> None: ...

class ClientOptions:
    def __init__(
        self, tls: bool, authority: str, certificate: str, key: str, token: str, insecure: bool, /
    ) -> None: ...

def capture(
    addresses: list[str],
    client: ClientOptions,
    duration_ms: int,
    last_ms: int,
    level: int,
    gpu: bool,
    shared_directory: bytes,
    /,
) -> list[tuple[bytes, bool, int, str]]: ...
def monitor(
    address: str, client: ClientOptions, duration_ms: int, level: int, with_time: bool, /
) -> str: ...
def save_xspaces(by_host: dict[str, bytes], logdir: bytes, /) -> None: ...
