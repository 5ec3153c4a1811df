"""What the corpus lacks about clocks."""
import unittest

from ctf_writer import read_events
from harness import scratch
from specimens import json_sequence, structure, write_files


class TestClocks(unittest.TestCase):
    def test_a_variable_length_timestamp_holds_seven_low_bits_for_each_byte(self):
        time = {"type": "variable-length-unsigned-integer", "roles": ["default-clock-timestamp"]}
        metadata = json_sequence(
            {"type": "preamble", "version": 2}, {"type": "clock-class", "id": "c", "frequency": 10**9},
            {"type": "data-stream-class", "default-clock-class-id": "c", "event-record-header-field-class": structure(time=time)},
            {"type": "event-record-class"})
        trace = write_files({"metadata": metadata.encode(), "stream": bytes([0x85, 0x02, 0x06, 0x01, 0x80, 0x04])}, scratch())
        self.assertEqual([event["time"] for event in read_events(trace)], [261, 262, 385, 512])
