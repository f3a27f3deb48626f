"""A gateway: streams lines of `x,y,z` in m/s² from standard input, a second at a time.

Three more cells may be a gyroscope's, in rad/s. A last one, 1 or 0, may say whether the device is
on a body.

Usage: gateway.py SUBJECT DEVICE POSITION RATE_HZ. docs/gateways.md says how to generate the stubs.
"""

import itertools
import os
import sys
import time
import uuid
from collections.abc import Iterator
from urllib.parse import urlsplit

import grpc
from stridegate.v1 import ingest_pb2, ingest_pb2_grpc, samples_pb2


def batches(start: float) -> Iterator[ingest_pb2.StreamRequest]:
    """`start` is the server's time now, in seconds."""
    subject, device, position, rate = sys.argv[1:]
    stream_id, began = uuid.uuid4().hex, time.monotonic()
    worn_since: int | None = None
    for second in itertools.count():
        lines = itertools.islice(sys.stdin, int(rate))
        rows = [[float(cell) for cell in line.split(",")] for line in lines]
        if not rows:
            return
        x, y, z, *more = zip(*rows, strict=True)
        gyro, worn = None, more
        if len(more) >= 3:
            unit = samples_pb2.GYRO_UNIT_RADIANS_PER_SECOND
            gyro = samples_pb2.Gyro(unit=unit, x=more[0], y=more[1], z=more[2])
            worn = more[3:]
        now = int(start * 1e6) + second * 1_000_000
        wear = None
        if worn and all(worn[0]):
            worn_since = worn_since or now
            wear = ingest_pb2.Wear(worn_since_unix_micros=worn_since)
        elif worn:
            worn_since = None
            wear = ingest_pb2.Wear(off=True)
        samples = samples_pb2.Samples(
            position=position,
            unit=samples_pb2.UNIT_METERS_PER_SECOND_SQUARED,
            x=x,
            y=y,
            z=z,
            start_unix_micros=now,
            rate_hz=int(rate),
            gyro=gyro,
        )
        batch = ingest_pb2.Batch(
            subject=subject,
            device=device,
            stream_id=stream_id,
            sequence=second,
            samples=[samples],
            wear=wear,
        )
        # A file comes faster than life, and the server refuses the future.
        time.sleep(max(0, began + second - time.monotonic()))
        yield ingest_pb2.StreamRequest(batch=batch)


def main() -> None:
    url = urlsplit(os.environ.get("STRIDEGATE_SERVER", "http://127.0.0.1:50051"))
    if url.scheme == "http" and url.hostname in ("127.0.0.1", "localhost", "::1"):
        channel = grpc.insecure_channel(url.netloc)
    else:
        channel = grpc.secure_channel(url.netloc, grpc.ssl_channel_credentials())
    ingest = ingest_pb2_grpc.IngestServiceStub(channel)
    token = [("authorization", f"Bearer {os.environ['STRIDEGATE_TOKEN']}")]

    clock = ingest.GetClock(ingest_pb2.GetClockRequest(), metadata=token).server_time
    for response in ingest.Stream(
        batches(clock.ToMicroseconds() / 1e6), metadata=token
    ):
        ack = response.ack
        print(
            ack.sequence, ack.refusal.message or ("usable" if ack.usable else "stored")
        )


if __name__ == "__main__":
    main()
