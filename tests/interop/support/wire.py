"""Protobuf by hand, for the service's messages, which TensorFlow does not ship to Python."""

import grpc
from google.protobuf import empty_pb2, unknown_fields


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields):
    """From {number: int, str, bytes or dict}."""
    message = b""
    for number, value in fields.items():
        if isinstance(value, int):
            message += varint(number << 3) + varint(value)
        else:
            data = encode(value) if isinstance(value, dict) else value
            data = data.encode() if isinstance(data, str) else data
            message += varint(number << 3 | 2) + varint(len(data)) + data
    return message


def decode(message):
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return {field.field_number: field.data for field in fields}


def call(address, method, request):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        request = request if isinstance(request, bytes) else encode(request)
        stub = channel.unary_unary(f"/tensorflow.ProfilerService/{method}")
        return decode(stub(request, timeout=120))
