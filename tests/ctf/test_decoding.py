"""What the corpus lacks."""
import unittest

from ctf_writer import read_events, write_raw
from harness import scratch
from specimens import json_sequence, structure, write_files


class TestDecoding(unittest.TestCase):
    def test_a_variable_length_timestamp_holds_seven_low_bits_for_each_byte(self):
        time = {"type": "variable-length-unsigned-integer", "roles": ["default-clock-timestamp"]}
        metadata = json_sequence(
            {"type": "preamble", "version": 2}, {"type": "clock-class", "id": "c", "frequency": 10**9},
            {"type": "data-stream-class", "default-clock-class-id": "c", "event-record-header-field-class": structure(time=time)},
            {"type": "event-record-class"})
        trace = write_files({"metadata": metadata.encode(), "stream": bytes([0x85, 0x02, 0x06, 0x01, 0x80, 0x04])}, scratch())
        self.assertEqual([event["time"] for event in read_events(trace)], [261, 262, 385, 512])

    def test_a_variant_of_many_options_in_any_order(self):
        options = "".join(f"struct {{ u8 x{n}; }} L{n};" for n in range(40))
        for more, labels in ("", [0, 0, 17, 39]), ("L7 = 0 ... 90,", [7] * 4):
            ranges = more + "".join(f"L{n} = {2 * n} ... {2 * n + 1}," for n in reversed(range(40)))
            trace = write_raw(f"event {{ name = e; fields := struct {{ enum : u8 {{ {ranges} }} tag; variant <tag> {{ {options} }} v; }}; }};",
                              bytes([0, 5, 1, 5, 34, 5, 79, 5]))
            self.assertEqual([event["fields"]["v"] for event in read_events(trace)], [{f"x{n}": 5} for n in labels])
