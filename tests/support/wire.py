"""Writes a record that no client library will: Kafka's Produce request, version 3, by hand."""

import socket
import struct
import time


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF


def short(data):
    """With its length as a varint of one byte."""
    assert len(data) < 64
    return bytes([2 * len(data)]) + data


def write_with_header(cluster, topic, value, header_name):
    now = int(time.time() * 1000)
    record = short(b"\0\0\0\1" + short(value) + b"\2" + short(header_name) + short(b"v"))
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, -1, 10_000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    metadata = cluster.metadata(topic)
    leader = metadata.brokers[metadata.topics[topic].partitions[0].leader]
    with socket.create_connection((leader.host, leader.port), timeout=30) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        answer = connection.makefile("rb").read(24 + len(topic))
    assert answer.endswith(b"\0\0"), f"the broker answered with error {answer[-2:].hex()}"
