"""A little use of each package that brings its own gRPC or protobuf."""

USE_GRPCIO = """
import concurrent.futures, grpc
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
port = server.add_insecure_port("127.0.0.1:0")
server.start()
channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
grpc.channel_ready_future(channel).result(timeout=60)
server.stop(0).wait()
"""
USES = {
    "tensorflow": "import tensorflow as tf; assert int(tf.function(tf.add)(1, 2)) == 3",
    "jax": "import jax; assert int(jax.jit(jax.numpy.add)(1, 2)) == 3",
    "grpcio": USE_GRPCIO,
}
