"""Metadata that the corpus lacks."""
import unittest

from ctf_writer import read_events, write_raw
from harness import scratch, unspool
from specimens import json_sequence, write_files

EVENT = "event { name = e; fields := struct { %s x; }; };"


class TestKeywords(unittest.TestCase):
    def test_no_new_type_is_named_by_one(self):
        for word in "int", "unsigned", "const", "void", "_Bool", "event", "string":
            for form in ("typedef u8 %s;", "typedef u8 a, %s[2];", "typedef integer { size = 8; } %s;",
                         "struct %s { u8 a; };", "enum %s : u8 { a };", "variant %s { u8 a; };",
                         "struct s { typedef u8 %s; u8 a; };"):
                with self.subTest(form % word):
                    error = unspool("print", write_raw(form % word + EVENT % "u8", b"\7"), status=1).stderr
                    self.assertRegex(error, f"metadata.*'{word}'")

    def test_an_alias_may_be_spelt_with_those_of_c(self):
        for name in "int", "unsigned long", "signed char":
            trace = write_raw(f"typealias u8 := {name}; typedef {name} byte;" + EVENT % "byte", b"\7")
            self.assertEqual(read_events(trace)[0]["fields"], {"x": 7})


class TestDescriptions(unittest.TestCase):
    def test_in_either_namespace(self):
        ours, lttng = {"babeltrace.org,2020": {"emf-uri": "first"}}, {"lttng.org,2009": {"emf-uri": "second"}}
        level = {"babeltrace.org,2020": {"log-level": "info"}}
        for attributes, expected in (ours, "first"), (lttng, "second"), (lttng | ours, "first"), (level | lttng, "second"):
            metadata = json_sequence({"type": "preamble", "version": 2}, {"type": "data-stream-class"},
                                     {"type": "event-record-class", "name": "e", "attributes": attributes})
            trace = write_files({"metadata": metadata.encode()}, scratch())
            self.assertIn(expected, unspool("types", trace).stdout)
