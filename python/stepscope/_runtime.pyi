from collections.abc import Sequence

class Tensor: ...

class Session:
    def run(
        self,
        feeds: dict[str, Tensor],
        fetches: list[str],
        targets: list[str],
        with_metadata: bool,
        /,
    ) -> tuple[list[tuple[str, list[int], bytearray]], bytes]: ...
    def declared_type(self, tensor: str, /) -> str: ...

def tensor(dtype: str, shape: Sequence[int], data: bytes, /) -> Tensor: ...
def open(
    source: bytes, is_path: bool, signature: str, inter_op_threads: int, intra_op_threads: int, /
) -> tuple[Session, dict[str, str], dict[str, str]]: ...
